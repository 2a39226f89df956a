//! What is done about a gateway's spending, beyond paging.

use anyhow::Result;

use crate::settings::Fields;

/// These apply only to a target that has a home.
#[derive(Clone, Copy, Debug)]
pub(crate) struct UsageSettings {
    pub brakes_by_itself: bool,
    pub weekly_note: bool,
}

impl Default for UsageSettings {
    fn default() -> Self {
        Self { brakes_by_itself: false, weekly_note: true }
    }
}

impl UsageSettings {
    pub(crate) fn read(fields: &mut Fields) -> Result<Self> {
        let (usual, choices) = (Self::default(), [("page", false), ("pause", true)]);
        Ok(Self {
            brakes_by_itself: fields
                .choice("on_overspend", &choices)?
                .unwrap_or(usual.brakes_by_itself),
            weekly_note: fields.optional("weekly_note")?.unwrap_or(usual.weekly_note),
        })
    }
}
