//! The other profiles that a gateway serves. Each has a database, a config and a log of its own.

use anyhow::Result;
use readiness_api::Detail;
use readiness_probes::{Home, Options};
use serde::{Deserialize, Serialize};

use super::HomeJob;
use crate::gateway::Product;
use crate::sys::console::one_line;

const CHECKS: [&str; 3] = ["state_db", "config", "error_log"];

#[derive(Serialize, Deserialize)]
pub(crate) struct ProfileFault {
    pub profile: String,
    pub check: String,
    pub detail: Detail,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CheckProfiles {
    pub profiles: Vec<Home>,
    pub options: Options,
}

impl HomeJob for CheckProfiles {
    type Reply = Vec<ProfileFault>;

    fn run<P: Product>(self, _: &Home) -> Result<Self::Reply> {
        let mut faults = Vec::new();
        for home in &self.profiles {
            let look = readiness_probes::look(home, &self.options);
            let report = tokio::runtime::Handle::current().block_on(look);
            let profile =
                one_line(&home.path().file_name().unwrap_or_default().to_string_lossy(), 64);
            let degraded =
                report.checks().filter(|(name, it)| CHECKS.contains(name) && !it.is_ok());
            faults.extend(degraded.map(|(name, check)| ProfileFault {
                profile: profile.clone(),
                check: name.into(),
                detail: check.detail.unwrap_or_default(),
            }));
        }
        Ok(faults)
    }
}
