//! Making one check.

use std::time::Duration;

use anyhow::Result;
use prober_policy::Fault;
use readiness_api::Problem;
use serde::{Deserialize, Serialize};

use super::lock::RemoveLock;
use super::repair::Repair;
use super::settings::{FileTest, HostCheck, Test};
use super::{files, jobs, lock, network, process_count};
use crate::sys::http::Http;
use crate::sys::owner::{Job, OwnerExecutor, blocking};

/// A mount that hangs must not keep the run.
const DISK_TIMEOUT: Duration = Duration::from_secs(20);

/// What a check found wrong.
#[derive(Serialize, Deserialize)]
pub(crate) struct Failed {
    pub summary: String,
    pub advice: String,
    /// Only where the check has it turned on.
    #[serde(skip)]
    pub(super) repair: Option<Repair>,
}

impl Failed {
    pub(super) fn new(summary: String, advice: &str) -> Failed {
        Failed { summary, advice: advice.into(), repair: None }
    }

    pub(super) fn repaired_by(self, repair: Repair) -> Failed {
        Failed { advice: format!("The prober will try to {repair}."), repair: Some(repair), ..self }
    }
}

/// An error means that the check could not be made, which is neither a pass nor a fault.
pub(super) type CheckOutcome = Result<Option<Failed>>;

impl HostCheck {
    /// The key of its finding.
    pub(super) fn fault(&self, failed: &Failed) -> Fault {
        Fault::new(Problem::HostCheck, &failed.summary).about(&self.name).advised(&failed.advice)
    }

    pub(super) async fn run(&self, http: &Http) -> CheckOutcome {
        match &self.test {
            Test::Port { host, port, timeout, restart } => {
                let fault = network::port(host, *port, *timeout).await?;
                Ok(fault.map(|fault| match restart.clone() {
                    Some(target) => {
                        let id = self.fault(&fault).id;
                        fault.repaired_by(Repair::Restart { target, fault: id })
                    }
                    None => fault,
                }))
            }
            Test::Mcp(endpoint) => network::mcp(http, endpoint).await,
            Test::Processes { program, most, .. } => {
                let (program, most) = (program.clone(), *most);
                blocking(DISK_TIMEOUT, move || process_count::count(&program, most)).await?
            }
            Test::Disk { path, least } => {
                let (path, least) = (path.clone(), *least);
                blocking(DISK_TIMEOUT, move || files::disk(&path, least)).await?
            }
            Test::File(test) => test_file(test).await,
        }
    }
}

async fn test_file(test: &FileTest) -> CheckOutcome {
    let owner = OwnerExecutor::for_file(test.path()).await?;
    let Some(fault) = owner.run(test.clone()).await? else { return Ok(None) };
    let FileTest::LockFile { path, older_than, repair } = test.clone() else {
        return Ok(Some(fault));
    };
    // The file's user does not see what other users have open.
    let file = path.clone();
    if owner.account.is_some()
        && blocking(DISK_TIMEOUT, move || lock::is_open_somewhere(&file)).await?
    {
        return Ok(None);
    }
    if !repair {
        return Ok(Some(fault));
    }
    let file = path.clone();
    Ok(Some(match blocking(DISK_TIMEOUT, move || lock::may_remove(&file)).await? {
        Ok(()) => fault.repaired_by(Repair::Remove(RemoveLock { path, older_than })),
        Err(reason) => Failed { advice: format!("The prober leaves it: {reason}."), ..fault },
    }))
}

impl Job for FileTest {
    type Reply = Option<Failed>;

    fn run(self) -> CheckOutcome {
        let path = &self.path();
        match &self {
            FileTest::ScheduledJobs { home, within } => jobs::scheduled(home, path, *within),
            FileTest::Log { patterns, lines, within, .. } => {
                jobs::log(path, patterns, *lines, *within)
            }
            FileTest::Yaml { .. } => files::yaml(path),
            FileTest::EnvKeys { keys, .. } => files::env_keys(path, keys),
            FileTest::LockFile { older_than, .. } => lock::stale(path, *older_than),
        }
    }
}
