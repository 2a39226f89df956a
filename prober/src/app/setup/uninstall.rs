//! `prober init --uninstall`: takes the prober off its schedule, and leaves the gateways running.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use readiness_api::Problem;

use super::Paths;
use super::scheduler::Scheduler;
use crate::app::lookout;
use crate::config::ConfigFile;
use crate::control::remove_summary;
use crate::gateway::forget_sidecar;
use crate::store::{LOCK_FILE, StateFile, Store};
use crate::sys::children;
use crate::sys::console::{print, warn};
use crate::sys::owner::OwnerExecutor;
use crate::sys::processes::EndProcesses;
use crate::target::Target;

/// How long to wait for a run that is under way.
const RUN_LIMIT: Duration = Duration::from_secs(30);
const SIDECAR_STOP_LIMIT: Duration = Duration::from_secs(10);

pub(super) async fn run(paths: &Paths, file: &ConfigFile, schedulers: &[Scheduler]) -> Result<()> {
    let (mut removed, mut failures) = (0, 0);
    for scheduler in schedulers {
        match scheduler.uninstall(paths).await {
            Ok(things) => {
                things.iter().for_each(|thing| print(format_args!("Removed {thing}")));
                removed += things.len();
            }
            Err(error) => {
                warn(format_args!("prober: {error:#}"));
                failures += 1;
            }
        }
    }
    // A prober that is still scheduled would miss its sidecar, and page.
    ensure!(failures == 0, "the prober may still be scheduled. Mend that, and run this again");
    if removed == 0 {
        print(format_args!("`prober init` has nothing installed for {}", paths.config.display()));
    }

    let store = Store::new(paths.state_dir.clone());
    lookout::dismiss(&store).await?;
    remove_summary(&store).context("cannot remove the summary that the sidecar serves")?;
    match file.load(false) {
        Ok(config) => {
            for target in &config.targets {
                target.folder(&store).forget_private_variables()?;
                end_sidecar(target, &store).await.with_context(|| {
                    format!("the sidecar of {} still runs, so run this again", target.name)
                })?;
            }
        }
        Err(error) => warn(format_args!("prober: no sidecar was looked for: {error:#}")),
    }
    print(format_args!(
        "No gateway was stopped. The config, the state and the backups are kept.\n  config: {}\n  state:  {}",
        paths.config.display(),
        paths.state_dir.display()
    ));
    Ok(())
}

/// A sidecar that anyone else started is theirs to end.
async fn end_sidecar(target: &Target, store: &Store) -> Result<()> {
    let folder = target.folder(store);
    let has_run = folder.file(LOCK_FILE).path().exists() || !folder.started_sidecars().is_empty();
    let Some(home) = target.home().filter(|_| has_run) else {
        return Ok(());
    };
    // A run that is under way would start another.
    let _lock = folder.file(LOCK_FILE).lock(RUN_LIMIT)?;
    for sidecar in folder.started_sidecars() {
        // The `sidecar_command` may be a wrapper.
        let processes = [vec![sidecar], children::all_of(sidecar)].concat();
        let end = EndProcesses { processes, timeout: SIDECAR_STOP_LIMIT };
        OwnerExecutor::for_folder(home.path()).run(end).await?;
        print(format_args!(
            "Ended the sidecar that the prober started for {} (process {})",
            target.name, sidecar.pid
        ));
    }
    let (file, mut stored) = StateFile::open(&folder);
    if !file.lost {
        forget_sidecar(&mut stored.notes);
        stored.state.expect_fault(Problem::Sidecar);
        file.save(&stored, false);
    }
    Ok(())
}
