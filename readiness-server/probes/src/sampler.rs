//! Runs the probes, once or repeatedly, and makes reports of their readings.

mod assemble;
mod platforms;
mod round;
mod worker;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use readiness_api::internal::note_changes;
use readiness_api::{Checks, Report};
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};

use crate::draft::Cause;
use crate::probe::Setup;
use crate::sleep::Watch;
use crate::usage::Meter;
use crate::{Home, Options};
use assemble::Assembler;
pub(crate) use round::Listed;
use round::{Readings, Rounds};

/// How long a round waits for its probes. A later reading goes into a later report.
const ROUND_WAIT: Duration = Duration::from_millis(200);
/// The first report is worth a longer wait than the others.
const FIRST_ROUND_WAIT: Duration = Duration::from_secs(1);

/// Keeps a report fresh, on threads of its own, until it is dropped.
#[derive(Debug)]
pub struct Sampler {
    reports: watch::Receiver<Arc<Report>>,
    _stop_on_drop: mpsc::Sender<()>,
}

impl Sampler {
    /// Starts the probes, and waits up to two seconds for a first report. It needs no async runtime.
    pub fn start(home: Home, options: Options) -> Self {
        Self::start_with(home, options, Meter::default())
    }

    /// The same, with a meter that the caller can read and store.
    pub fn start_with(home: Home, options: Options, meter: Meter) -> Self {
        let period = options.refresh_interval;
        let mut setup = Setup { meter, ..Setup::new(home, options, false) };
        let mut rounds = Rounds::new(&setup);
        let mut assembler = Assembler::new(&setup);
        let mut previous = Arc::new(Report::default());
        let (mut known_instance, mut watch) = (None, Watch::new());
        let mut sample = move |max_wait| {
            // A sidecar may start before its gateway has written anything.
            if let Some(home) = setup.home.recognised_since() {
                let is_other = home.kind() != setup.home.kind();
                setup.home = home;
                if is_other {
                    (rounds, assembler) = (Rounds::new(&setup), Assembler::new(&setup));
                }
            }
            let readings = watch.while_awake(period, || rounds.run(max_wait));
            let Look { mut report, causes, .. } = assembler.report(readings);
            let process = report.readiness.checks.process.as_ref();
            if let Some(instance) = process.and_then(|it| it.instance.as_ref())
                && known_instance.replace(instance.clone()).is_some_and(|known| known != *instance)
            {
                tracing::info!(pid = report.pid, "the gateway has a new process");
            }
            let own = causes.iter().filter(|it| !it.is_quote);
            let own: Vec<_> = own.map(|it| (it.check.as_str(), it.for_log())).collect();
            note_changes(&mut report, &previous, &own);
            previous = Arc::new(report);
            Arc::clone(&previous)
        };
        let (publish, reports) = watch::channel(sample(FIRST_ROUND_WAIT));
        let (stop, stopped) = mpsc::channel();
        let keep_sampling = move || {
            let mut rest = period;
            while stopped.recv_timeout(rest) == Err(RecvTimeoutError::Timeout) {
                let started = Instant::now();
                publish.send_replace(sample(ROUND_WAIT));
                rest = period.saturating_sub(started.elapsed());
            }
        };
        if let Err(error) = std::thread::Builder::new().name("sampler".into()).spawn(keep_sampling)
        {
            tracing::error!("cannot start the sampler, so the report will go stale: {error}");
        }
        Self { reports, _stop_on_drop: stop }
    }

    /// The reports: the latest now, and a new one at least once a second.
    pub fn subscribe(&self) -> watch::Receiver<Arc<Report>> {
        self.reports.clone()
    }
}

/// A report, and what was found beside it that no report may hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Look {
    /// The report.
    pub report: Report,
    /// Why its degraded checks are so, where that is known.
    pub causes: Vec<Cause>,
    /// The checks of each other profile, by its name. The report has their sum.
    pub profiles: BTreeMap<String, Checks>,
    /// The gateway's version, from its files or its API.
    pub version: Option<String>,
}

/// One whole report, without the full check of the database. It takes milliseconds when all is well, and
/// never more than `api_timeout` and a few seconds.
///
/// It has no memory: no check has a `since`, and one unanswered request or a stale heartbeat is a hang.
pub async fn look(home: &Home, options: &Options) -> Look {
    look_with(home, options, Meter::default()).await
}

/// The same, carrying on the usage that a meter has counted.
pub async fn look_with(home: &Home, options: &Options, meter: Meter) -> Look {
    let setup = Setup { meter, ..Setup::new(home.clone(), options.clone(), true) };
    let (mut assembler, failed) = (Assembler::new(&setup), Readings::failed(&setup));
    let (send, receive) = oneshot::channel();
    // If there is no thread to be had, the sender is dropped, which the receiver reports.
    let _ = std::thread::Builder::new().name("look".into()).spawn(move || {
        let look = || Rounds::new(&setup).run(Duration::MAX);
        let readings = Watch::new().while_awake(setup.options.api_timeout, look);
        let _ = send.send(readings);
    });
    assembler.report(receive.await.unwrap_or(failed))
}
