//! Asks a gateway's own program whether it would take a config that no gateway has loaded yet.

use std::time::Duration;

use prober_policy::{Fault, What};
use readiness_api::{CheckName, Detail};
use serde::{Deserialize, Serialize};

use crate::sys::command::Launch;
use crate::sys::console::one_line;

/// The program takes seconds to load.
const TIMEOUT: Duration = Duration::from_mins(1);
/// A refusal may be for something beside the config, such as a plugin that has been installed since.
const REFUSAL_HOLDS_FOR: jiff::SignedDuration = jiff::SignedDuration::from_mins(10);

pub(crate) struct ConfigTest {
    pub arguments: &'static [&'static str],
    /// Why the command's output calls the config invalid, if it does.
    pub refusal: fn(&str) -> Option<String>,
}

/// The last test.
#[derive(Serialize, Deserialize)]
pub(super) struct Tested {
    digest: String,
    at: jiff::Timestamp,
    /// A test that could not be run refuses nothing.
    is_refused: bool,
    /// Redacted.
    #[serde(default)]
    reason: String,
}

impl ConfigTest {
    /// The fault of the config with this digest, if it is refused.
    pub(super) async fn run(
        &self,
        launch: &Launch,
        digest: &str,
        last: &mut Option<Tested>,
    ) -> Option<Fault> {
        let now = jiff::Timestamp::now();
        last.take_if(|it| {
            it.digest != digest
                || (it.is_refused && now.duration_since(it.at).abs() > REFUSAL_HOLDS_FOR)
        });
        if last.is_none() {
            let refusal =
                launch.output(TIMEOUT).await.ok().and_then(|it| (self.refusal)(&it.stdout));
            let (is_refused, reason) =
                (refusal.is_some(), one_line(&refusal.unwrap_or_default(), 300));
            *last = Some(Tested { digest: digest.into(), at: now, is_refused, reason });
        }
        let (command, reason) = (launch.shown(), &last.as_ref()?.reason);
        let summary = format!("config: {} (says `{command}`): {reason}", Detail::ConfigInvalid);
        let what = What::Check(CheckName::Config, Detail::ConfigInvalid);
        last.as_ref()?.is_refused.then(|| Fault::of(what.into(), summary))
    }
}
