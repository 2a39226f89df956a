//! The life of one gateway process.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use readiness_tests::{Fault, Process, script};
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use crate::home::{Home, LOCK, PID, PLANNED_STOP, STATE, TAKEOVER, epoch_now, iso_now};
use crate::{api, database};

const TICK: Duration = Duration::from_millis(25);
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);
const TICKER_INTERVAL: Duration = Duration::from_secs(60);
const API: &str = "api_server";

/// Why a gateway stops in good order.
#[derive(Clone, Copy)]
enum Ending {
    /// SIGINT, or a marker that names it.
    Planned,
    /// SIGTERM with no marker.
    Unexpected,
    /// SIGUSR1.
    Restart,
}

struct Gateway<'a> {
    home: &'a Home,
    /// `pid`, `kind`, `argv` and `start_time`, which three files hold.
    identity: Value,
    started: Instant,
    started_epoch: f64,
    /// What this process last recorded, so that it writes on changes only.
    state: &'static str,
    agents: u32,
    platforms: BTreeMap<String, &'static str>,
    /// The state of the API platform, if there is one and no fault covers it.
    api: Option<&'static str>,
    running_since: Option<Instant>,
    last_heartbeat: Option<Instant>,
    last_ticker: Option<Instant>,
}

/// Runs a gateway to its end, and returns the exit code.
pub(crate) fn run(home: &Home, argv: Value) -> io::Result<u8> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(live(home, argv))
}

async fn live(home: &Home, argv: Value) -> io::Result<u8> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut restart = signal(SignalKind::user_defined1())?;

    let Process { pid, start_time } = Process::current();
    let identity =
        json!({"pid": pid, "kind": "hermes-gateway", "argv": argv, "start_time": start_time});
    let _lock = claim(home, &identity)?;
    let _database = database::open(home);
    spawn_children(home)?;

    let mut gateway = Gateway::new(home, identity);
    gateway.record(json!({"gateway_state": "starting", "exit_reason": null}));
    let api = api::start(home);
    if api.is_err() || home.has(&Fault::FatalStartup) {
        return Ok(gateway.fail_to_start());
    }
    gateway.api = match &api {
        Ok(Some(_)) => Some("connected"),
        _ => home.setting("API_SERVER_KEY").map(|_| "retrying"),
    };

    let ending = loop {
        gateway.tick()?;
        let (signalled, planned_stop) = tokio::select! {
            _ = interrupt.recv() => break Ending::Planned,
            _ = restart.recv() => break Ending::Restart,
            _ = terminate.recv() => (true, gateway.is_named_by(PLANNED_STOP)),
            () = tokio::time::sleep(TICK) => (false, gateway.is_named_by(PLANNED_STOP)),
        };
        if (signalled || planned_stop) && !home.has(&Fault::IgnoreSigterm) {
            let marker =
                [PLANNED_STOP, TAKEOVER].into_iter().find(|marker| gateway.is_named_by(marker));
            break marker
                .inspect(|marker| home.remove(marker))
                .map_or(Ending::Unexpected, |_| Ending::Planned);
        }
    };
    Ok(gateway.stop(ending))
}

/// Takes the home's lock, which lasts as long as the returned file, and records the start.
fn claim(home: &Home, identity: &Value) -> io::Result<File> {
    let mut lock = OpenOptions::new().create(true).append(true).open(home.0.join(LOCK))?;
    // A sidecar's momentary shared test of the lock is not another gateway.
    let mut attempts = (0..10).inspect(|&attempt| thread::sleep(TICK * u32::from(attempt > 0)));
    if !attempts.any(|_| lock.try_lock().is_ok()) {
        return Err(io::Error::other("another gateway is already running"));
    }
    lock.set_len(0)?;
    lock.write_all(identity.to_string().as_bytes())?;
    for folder in ["logs", "state", "cron"] {
        let _ = DirBuilder::new().mode(0o700).create(home.0.join(folder));
    }
    home.write(PID, identity);
    home.append("gateway-starts.log", &epoch_now().to_string());
    home.remove(".restart_pending.json");
    home.remove(".clean_shutdown");
    home.warn("gateway.run", "No user allowlists are configured.");
    Ok(lock)
}

fn spawn_children(home: &Home) -> io::Result<()> {
    for (fault, session) in
        [(Fault::Child, "same-session"), (Fault::ChildInOwnSession, "own-session")]
    {
        if home.has(&fault) {
            let mut command = Command::new(env::current_exe()?);
            command
                .args(["child", session])
                .env("HERMES_HOME", &home.0)
                .env("_HERMES_GATEWAY", "1");
            let before = home.read(script::CHILDREN);
            let mut child = command.spawn()?;
            while home.read(script::CHILDREN) == before && child.try_wait()?.is_none() {
                thread::sleep(Duration::from_millis(2));
            }
        }
    }
    Ok(())
}

/// The body of a gateway's child: it records itself, and idles until it is killed or the test ends.
pub(crate) fn be_a_child(home: &Home, own_session: bool) -> io::Result<u8> {
    if own_session {
        rustix::process::setsid()?;
    }
    home.record(script::CHILDREN, &Process::current());
    loop {
        thread::park();
    }
}

impl<'a> Gateway<'a> {
    fn new(home: &'a Home, identity: Value) -> Self {
        Self {
            home,
            identity,
            started: Instant::now(),
            started_epoch: epoch_now(),
            state: "starting",
            agents: 0,
            platforms: BTreeMap::new(),
            api: None,
            running_since: None,
            last_heartbeat: None,
            last_ticker: None,
        }
    }

    /// Brings the files into line with the faults of the moment.
    fn tick(&mut self) -> io::Result<()> {
        let faults = self.home.faults();
        let (mut agents, mut connected, mut retrying) = (0, BTreeSet::new(), BTreeSet::new());
        let outlasts =
            |since: Instant, millis: u64| since.elapsed() >= Duration::from_millis(millis);
        let starting = self.running_since.is_none();
        for fault in &faults {
            match fault {
                Fault::HangWhileStarting if starting => return Ok(()),
                Fault::SlowStart(millis) if starting && !outlasts(self.started, *millis) => {
                    return Ok(());
                }
                Fault::CrashAfter(millis)
                    if self.running_since.is_some_and(|since| outlasts(since, *millis)) =>
                {
                    return Err(io::Error::other("scripted crash"));
                }
                Fault::Busy(count) => agents = *count,
                Fault::PlatformConnected(name) => connected.extend([name.clone()]),
                Fault::PlatformRetrying(name) => retrying.extend([name.clone()]),
                _ => {}
            }
        }
        self.running_since.get_or_insert_with(Instant::now);

        let mut platforms: BTreeMap<_, _> = self
            .platforms
            .keys()
            .cloned()
            .chain(connected)
            .map(|name| (name, "connected"))
            .collect();
        platforms.extend(self.api.map(|state| (API.to_owned(), state)));
        platforms.extend(retrying.into_iter().map(|name| (name, "retrying")));
        platforms.into_iter().for_each(|(name, state)| self.set_platform(name, state));

        self.keep_time(&faults);
        let state = if self.home.exists(".drain_request.json") { "draining" } else { "running" };
        if (state, agents) != (self.state, self.agents) {
            (self.state, self.agents) = (state, agents);
            self.record(json!({"gateway_state": state, "active_agents": agents, "restart_requested": false}));
        }
        Ok(())
    }

    fn keep_time(&mut self, faults: &[Fault]) {
        if is_due(
            &mut self.last_heartbeat,
            HEARTBEAT_INTERVAL,
            faults.contains(&Fault::NoHeartbeat),
        ) {
            let monotonic = Duration::try_from(clock_gettime(ClockId::Monotonic))
                .unwrap_or_default()
                .as_secs_f64();
            let beat = json!({
                "pid": self.identity["pid"], "updated_at": iso_now(), "monotonic": monotonic, "start_time": self.started_epoch,
            });
            self.home.write("state/gateway.heartbeat", beat);
        }
        if is_due(&mut self.last_ticker, TICKER_INTERVAL, faults.contains(&Fault::NoTicker)) {
            self.home.write("cron/ticker_heartbeat", epoch_now());
            self.home.write("cron/ticker_last_success", epoch_now());
        }
    }

    fn is_named_by(&self, marker: &str) -> bool {
        let marker = self.home.json(marker);
        marker["target_pid"] == self.identity["pid"]
            && marker["target_start_time"] == self.identity["start_time"]
    }

    fn fail_to_start(&mut self) -> u8 {
        self.set_platform(API.to_owned(), "fatal");
        self.record(json!({"gateway_state": "startup_failed", "exit_reason": "api_server: Port already in use."}));
        self.home.remove(PID);
        78
    }

    fn stop(&mut self, ending: Ending) -> u8 {
        let (code, state, reason) = match ending {
            Ending::Planned => (0, "stopped", None),
            // Hermes leaves `running`, so that whatever starts it at boot knows that nobody asked for this.
            Ending::Unexpected => (1, "running", None),
            Ending::Restart => (75, "stopped", Some("Gateway restart requested")),
        };
        let restart_requested = matches!(ending, Ending::Restart);
        self.record(json!({"gateway_state": "draining", "restart_requested": restart_requested}));
        while self.home.has(&Fault::HangWhileDraining) {
            thread::sleep(TICK);
        }
        self.platforms.clone().into_keys().for_each(|name| self.set_platform(name, "disconnected"));
        if restart_requested {
            let pending =
                json!({"requested_at": epoch_now(), "via_service": true, "detached": false});
            self.home.write(".restart_pending.json", pending);
        }
        self.home.remove(PID);
        self.home.write(".clean_shutdown", "");
        self.record(json!({"gateway_state": state, "exit_reason": reason, "active_agents": 0}));
        code
    }

    fn set_platform(&mut self, name: String, state: &'static str) {
        if self.platforms.insert(name.clone(), state) == Some(state) {
            return;
        }
        let (code, message) = match state {
            "retrying" => (None, Some("failed to connect")),
            "fatal" => (Some("api_server_port_in_use"), Some("Port already in use.")),
            _ => (None, None),
        };
        let mut platforms =
            self.home.json(STATE)["platforms"].as_object().cloned().unwrap_or_default();
        let entry = json!({"state": state, "error_code": code, "error_message": message, "updated_at": iso_now()});
        platforms.insert(name, entry);
        self.record(json!({"platforms": platforms}));
    }

    /// Merges `changes` into the state file, which keeps whatever earlier processes left there.
    fn record(&self, changes: Value) {
        let blank = json!({"exit_reason": null, "restart_requested": false, "active_agents": 0, "platforms": {}});
        let layers = [
            blank,
            self.home.json(STATE),
            self.identity.clone(),
            changes,
            json!({"updated_at": iso_now()}),
        ];
        let merged = layers.iter().filter_map(Value::as_object).flatten();
        self.home.write(
            STATE,
            merged.map(|(key, value)| (key.clone(), value.clone())).collect::<Value>(),
        );
    }
}

/// Whether a periodic write is due. One that was `withheld` is due as soon as it no longer is.
fn is_due(last: &mut Option<Instant>, interval: Duration, withheld: bool) -> bool {
    let due = !withheld && last.is_none_or(|last| last.elapsed() >= interval);
    if due || withheld {
        *last = due.then(Instant::now);
    }
    due
}
