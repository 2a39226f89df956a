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
            brakes_by_itself: fields.choice_or("on_overspend", &choices, usual.brakes_by_itself)?,
            weekly_note: fields.or("weekly_note", usual.weekly_note)?,
        })
    }
}
