//! Serves until told to stop.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::oneshot;

use super::args::{Common, Serving};
use super::connections::{self, Limits};
use super::fleet_file::FleetFile;
use super::history_file::HistoryFile;
use super::secrets::{self, Secrets};
use super::source::Source;
use super::upgrade::{self, Upgrade};
use super::usage_file::UsageFile;
use super::{Failure, fleet_only, os};
use crate::Routes;
use crate::routes::Shared;

/// The first requests wait in the listener's backlog for the first report and for the gateway's key,
/// so that a restart of the sidecar beside a healthy gateway answers no 503 and no 401.
const SECRETS_WAIT: Duration = Duration::from_secs(1);

pub(super) async fn run(common: &Common, serving: &Serving) -> Result<ExitCode, Failure> {
    let stop = os::stop_requested().map_err(Failure::to("handle signals"))?;
    let (secrets, auth) = Secrets::new(common, serving)?;
    let mut upgrade = Upgrade::watch();
    let inherited = upgrade::inherited(common.listen);
    let is_handed_over = inherited.is_some();
    let listener = inherited.map_or_else(|| listen(common.listen), Ok)?;
    let address = listener.local_addr().map_err(Failure::to("listen"))?;
    let summary_dir = serving.prober_state_dir.clone().unwrap_or_else(|| common.state_dir());
    let (shared, history, usage) = if serving.fleet_only {
        if common.home.is_some() || common.status_file.is_some() {
            return Err(Failure(
                "--fleet-only watches no gateway; leave out --home and --status-file".into(),
            ));
        }
        let history = HistoryFile::new(&common.state_dir(), &summary_dir.join("fleet.json"));
        (fleet_only::watch(auth), history, None)
    } else {
        let source = Source::new(common);
        let history = HistoryFile::new(&common.state_dir(), source.path());
        let usage = source.open_usage(&common.state_dir());
        let meter = usage.as_ref().map(|it| it.meter.clone()).unwrap_or_default();
        (source.watch(meter, auth).await?, history, usage)
    };
    let history = if is_handed_over { history.handed_over() } else { history };
    let secrets_read =
        follow(secrets, FleetFile::new(&summary_dir), history, usage, Arc::clone(&shared))?;
    let limits =
        Limits { max_connections: serving.max_connections, idle_timeout: serving.idle_timeout };

    let work = async {
        let _ = tokio::time::timeout(SECRETS_WAIT, secrets_read).await;
        tracing::info!("listening on {address}");
        let serve = async {
            loop {
                let routes = Routes::new(Arc::clone(&shared));
                connections::serve(&listener, routes, limits, upgrade.ready()).await;
                upgrade.hand_over(&listener);
            }
        };
        tokio::join!(serve, os::notify_supervisor(|| shared.snapshot().working));
    };
    tokio::select! {
        () = work => {}
        () = stop => tracing::info!("stopping"),
    }
    Ok(ExitCode::SUCCESS)
}

/// Reads the settings and the gateway, as a start would.
pub(super) async fn trial(common: &Common, serving: &Serving) -> Result<ExitCode, Failure> {
    Secrets::new(common, serving)?;
    Source::new(common).look(&common.state_dir()).await;
    super::print(readiness_probes::program::PASSED).map(|()| ExitCode::SUCCESS)
}

fn listen(address: SocketAddr) -> Result<TcpListener, Failure> {
    connections::bind(address).map_err(|error| {
        let advice = match error.kind() {
            ErrorKind::AddrInUse => "is a sidecar running already? If not, choose another --listen",
            _ => "choose another --listen",
        };
        Failure(format!("cannot listen on {address}: {error}; {advice}"))
    })
}

/// On a thread of its own, so that a stalled file holds up no request. Signals the first reading.
fn follow(
    mut secrets: Secrets,
    mut fleet: FleetFile,
    mut history: HistoryFile,
    mut usage: Option<UsageFile>,
    shared: Arc<Shared>,
) -> Result<oneshot::Receiver<()>, Failure> {
    let (done, first_reading) = oneshot::channel();
    let thread = std::thread::Builder::new().name("files".into()).spawn(move || {
        let mut refresh = || {
            secrets.refresh(&shared.auth);
            history.refresh(&shared.publisher);
            fleet.refresh(&shared.fleet);
            usage.iter_mut().for_each(UsageFile::refresh);
        };
        refresh();
        let _ = done.send(());
        loop {
            std::thread::sleep(secrets::POLL);
            refresh();
        }
    });
    thread.map_err(Failure::to("start a thread"))?;
    Ok(first_reading)
}
