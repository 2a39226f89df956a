//! Who watches the prober. An agent can replace its user's crontab, and then no run is left to say so.
//!
//! A run from cron therefore keeps one sleeping shell beside it, which runs `prober lookout` each minute. That only
//! pages: whoever took the schedule away may have meant the prober to stop acting.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use prober_policy::Verdict;
use readiness_probes::process::{name_of, own_lineage};
use tracing::warn;

use super::setup::Paths;
use crate::engine::{Context, LockWait, run_target, start_detached};
use crate::store::{Schedule, Store};
use crate::sys::command::Launch;
use crate::sys::owner::OwnerExecutor;
use crate::sys::processes::{self, EndProcesses};
use crate::sys::{children, clock};

/// It keeps the last program that worked open, and on Linux runs that while the installed one is gone or broken,
/// since cron can then run none either. It ends on the exit code that dismisses it, or with no program to run.
const SCRIPT: &str = r#"prober=$1; shift; command exec 3<"$prober"
while sleep 60; do
  if [ -n "$("$prober" --version)" ]; then command exec 3<"$prober"; "$prober" "$@"; else /proc/self/fd/3 "$@"; fi
  case $? in 1|127) exit;; esac
done"#;
const DISMISSED: Verdict = Verdict::Degraded;
const CRONS: [&str; 3] = ["cron", "crond", "fcron"];
/// Cron's shell, and a wrapper or two such as `flock`.
const MOST_ANCESTORS: usize = 4;
const STOP_LIMIT: Duration = Duration::from_secs(5);

/// If cron has started this process, notes that, and sees to it that there is a lookout.
pub(super) async fn note_run(paths: &Paths, store: &Store) {
    if !is_run_by_cron() {
        return;
    }
    let mut schedule = Schedule::with_run(store.schedule(), clock::now());
    let save = |schedule: &Schedule| store.schedule_file().save(schedule, false).is_ok();
    // With no record of them, lookouts would pile up.
    if save(&schedule) && schedule.is_known() && !schedule.lookout.is_some_and(processes::exists) {
        let argv = paths.prober_argv("lookout");
        let words =
            ["-c", SCRIPT, "prober-lookout"].into_iter().chain(argv.iter().map(String::as_str));
        let words: Vec<_> = words.collect();
        match async { start_detached(&with_own_variables(Launch::of("sh", &words)?)).await }.await {
            Ok(process) => schedule.lookout = process,
            Err(error) => warn!("nothing would notice if cron ceased to run the prober: {error:#}"),
        }
        save(&schedule);
    }
}

/// A page may need a proxy or a secret that the crontab sets.
fn with_own_variables(launch: Launch) -> Launch {
    let own =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    Launch { env: own.collect(), ..launch }
}

fn is_run_by_cron() -> bool {
    let mut names = own_lineage().skip(1).take(MOST_ANCESTORS).filter_map(name_of);
    names.any(|name| CRONS.iter().any(|cron| name.eq_ignore_ascii_case(cron)))
}

/// One look. While the schedule is missed, it makes the runs of the prober's own target.
pub(super) async fn look(
    store: &Store,
    load: impl Fn() -> Result<Arc<Context>>,
) -> Result<Verdict> {
    let is_ours = |it: &Schedule| it.lookout.is_some_and(|it| processes::is_own_ancestor(it.pid));
    let Some(schedule) = store.schedule().filter(is_ours) else { return Ok(DISMISSED) };
    if schedule.silence(&clock::now()).is_some() {
        let context = load()?;
        context.pager.delivering(run_target(&context, &context.own, LockWait::Skip)).await;
    }
    Ok(Verdict::Well)
}

/// Cron is no longer meant to run the prober.
pub(super) async fn dismiss(store: &Store) -> Result<()> {
    let lookout = store.schedule().filter(|it| it.last_run.boot == clock::now().boot);
    store.schedule_file().remove().context("cannot remove the record of cron's runs")?;
    let Some(lookout) = lookout.and_then(|it| it.lookout) else { return Ok(()) };
    let processes = [vec![lookout], children::all_of(lookout)].concat();
    OwnerExecutor::default().run(EndProcesses { processes, timeout: STOP_LIMIT }).await
}
