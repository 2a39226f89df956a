//! Times each fault of the fault tables to its page, when `tests/time-to-page` runs their tests. Otherwise it does nothing.
//!
//! A daemon, a prober that is run every minute, and monit watch the same gateway, and all post to one server. The
//! probers have the default thresholds, except that they restart nothing, since the test goes on with that gateway.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, thread};

use readiness_tests::http::{Response, Server};
use readiness_tests::{Sidecar, binary};
use serde_json::{Value, json};
use sysinfo::System;
use tempfile::TempDir;

/// Names the file that gets a line for each fault.
const TIMES: &str = "READINESS_TIMES";
/// From 0 to 4. The rounds spread the faults evenly over cron's minute.
const ROUND: &str = "READINESS_ROUND";
const MINUTE: Duration = Duration::from_mins(1);
/// Two of monit's cycles, with their timeouts.
const MONIT_TAKES_AT_MOST: Duration = Duration::from_secs(90);
const GIVES_UP_AFTER: Duration = Duration::from_mins(20);

thread_local! {
    static WATCHERS: RefCell<Option<Watchers>> = const { RefCell::new(None) };
    static TIMED: RefCell<BTreeSet<String>> = const { RefCell::new(BTreeSet::new()) };
}

/// The gateway that is watched.
pub(super) struct Subject<'a> {
    pub kind: &'static str,
    pub home: &'a Path,
    pub volume: &'a Path,
    pub database: &'a str,
    pub sidecar: &'a Sidecar,
    /// The address of the gateway's own health route, if it has one.
    pub own_route: Option<String>,
}

pub(super) fn is_on() -> bool {
    env::var_os(TIMES).is_some()
}

/// `brisk`, unless the defaults are being timed.
pub(super) fn unless_timed<T>(brisk: T, default: T) -> T {
    if is_on() { default } else { brisk }
}

/// Lets the tests of all rounds start their gateways one at a time, each once the machine is mostly idle again.
pub(super) fn wait_for_turn() {
    let Some(times) = env::var_os(TIMES) else { return };
    let turn = File::create(Path::new(&times).with_extension("turn")).unwrap();
    turn.lock().unwrap();
    let (mut machine, began) = (System::new().unwrap(), Instant::now());
    machine.refresh_cpu_usage();
    loop {
        thread::sleep(Duration::from_secs(6));
        machine.refresh_cpu_usage();
        machine.refresh_memory();
        let has_room = machine.global_cpu_usage() < 50.0 && machine.available_memory() > 4 << 30;
        if has_room {
            return;
        }
        assert!(began.elapsed() < GIVES_UP_AFTER, "the machine has no room for another gateway");
    }
}

/// Starts new watchers, which know of no earlier fault.
pub(super) fn arm(subject: &Subject<'_>) {
    if is_on() {
        drop(WATCHERS.take());
        WATCHERS.set(Some(Watchers::start(subject)));
    }
}

/// Starts the clock. Without this, it starts when the test begins to wait for the fault's report.
pub(super) fn fault_begins() {
    WATCHERS.with_borrow_mut(|it| it.iter_mut().for_each(|it| it.began = Some(Instant::now())));
}

/// Keeps the test waiting until the fault has been paged, and records the times.
pub(super) fn time(
    fault: &str,
    check: &str,
    details: &[&str],
    sidecar: &Sidecar,
    awaited_since: Instant,
) {
    WATCHERS.with_borrow_mut(|watchers| {
        let Some(watchers) = watchers else { return };
        let began = watchers.began.take().unwrap_or(awaited_since);
        let is_sequel =
            fault.starts_with("then ") || !TIMED.with_borrow_mut(|it| it.insert(fault.into()));
        if details != [""] && !is_sequel {
            let is_there = || {
                let said = &sidecar.report()["readiness"]["checks"][check]["detail"];
                details.iter().any(|detail| said == detail)
            };
            let words = details.iter().map(|detail| words_of_page(check, detail)).collect();
            watchers.time(fault, words, began, is_there);
        }
    });
}

fn words_of_page(check: &str, detail: &str) -> String {
    match (check, detail) {
        (_, "exited unexpectedly") => "is dead".into(),
        ("process", _) | (_, "paused on purpose") => detail.into(),
        _ => format!("{check}: {detail}"),
    }
}

fn round() -> u32 {
    env::var(ROUND).unwrap().parse().unwrap()
}

/// From a well gateway's last run to cron's next.
fn phase() -> Duration {
    MINUTE * (2 * round() + 1) / 10
}

struct Watchers {
    kind: &'static str,
    /// When each request came, its path and its body.
    posts: Arc<Mutex<Vec<(Instant, String, String)>>>,
    began: Option<Instant>,
    /// The words of the last fault's page, when that fault began, and when the test went on from it.
    last: Option<(Vec<String>, Instant, Instant)>,
    residents: [Child; 2],
    _stops_cron: mpsc::Sender<()>,
    _server: Server,
    _folder: TempDir,
}

impl Watchers {
    fn start(subject: &Subject<'_>) -> Self {
        let (folder, posts) = (tempfile::tempdir().unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let received = Arc::clone(&posts);
        let server = Server::start(move |it| {
            received.lock().unwrap().push((Instant::now(), it.path.clone(), it.body.clone()));
            Response::new(200)
        });
        let [daemon, cron] = ["daemon", "cron"].map(|name| {
            prober_config(subject, &folder.path().join(name), &server.url(&format!("/{name}")))
        });
        // Each has seen the gateway before its fault, as in real life.
        for config in [&daemon, &cron] {
            prober(config).status().unwrap();
        }
        let (stop, stopped) = mpsc::channel();
        let mut next = Instant::now() + phase();
        thread::spawn(move || {
            let until = |next: Instant| next.saturating_duration_since(Instant::now());
            while stopped.recv_timeout(until(next)) == Err(RecvTimeoutError::Timeout) {
                let mut run = prober(&cron);
                thread::spawn(move || run.status());
                next += MINUTE;
            }
        });
        let monitrc = monit_config(subject, folder.path(), &server.url("/monit"));
        let residents = [
            prober(&daemon).arg("daemon").spawn().unwrap(),
            quiet(Command::new("/usr/bin/monit")).args(["-I", "-c"]).arg(monitrc).spawn().unwrap(),
        ];
        let (kind, began, last) = (subject.kind, None, None);
        Self {
            kind,
            posts,
            began,
            last,
            residents,
            _stops_cron: stop,
            _server: server,
            _folder: folder,
        }
    }

    fn time(
        &mut self,
        fault: &str,
        words: Vec<String>,
        began: Instant,
        is_there: impl Fn() -> bool,
    ) {
        let first = |path: &str, is_it: &dyn Fn(Instant, &str) -> bool| {
            let posts = self.posts.lock().unwrap();
            let (at, ..) = posts.iter().find(|(at, to, body)| to == path && is_it(*at, body))?;
            // A fault that was paged before the test came to it began with the last one, or with the gateway.
            let began = self.last.as_ref().filter(|it| *at < it.2).map_or(began, |it| it.1);
            Some(at.saturating_duration_since(began).as_secs_f64())
        };
        let is_page = |at, body: &str| {
            let page: Value = serde_json::from_str(body).unwrap();
            let is_of_last = self.last.as_ref().is_some_and(|it| it.0 == words && at < it.2);
            page["kind"] != "resolved" && words.iter().any(|it| body.contains(it)) && !is_of_last
        };
        let times = || {
            [
                first("/daemon", &is_page),
                first("/cron", &is_page),
                first("/monit", &|at, _| at > began),
            ]
        };
        let (shown, mut last_seen) = (Instant::now(), Instant::now());
        while shown.elapsed() < GIVES_UP_AFTER && last_seen.elapsed() < MONIT_TAKES_AT_MOST {
            if is_there() {
                last_seen = Instant::now();
            }
            match times() {
                [Some(_), Some(_), Some(_)] => break,
                [Some(_), Some(_), None] if began.elapsed() > MONIT_TAKES_AT_MOST => break,
                _ => thread::sleep(Duration::from_secs(2)),
            }
        }
        let [daemon, cron, monit] = times();
        assert!(self.residents.iter_mut().all(|it| it.try_wait().unwrap().is_none()));
        let line = json!({
            "gateway": self.kind, "fault": fault, "round": round(),
            "daemon": daemon, "cron": cron, "monit": monit, "has_passed": !is_there(),
        });
        let file = File::options().create(true).append(true).open(env::var_os(TIMES).unwrap());
        file.unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
        // The next fault would otherwise always follow a run of cron's.
        thread::sleep(MINUTE - phase());
        self.last = Some((words, began, Instant::now()));
    }
}

impl Drop for Watchers {
    fn drop(&mut self) {
        for resident in &mut self.residents {
            let _ = resident.kill().and_then(|()| resident.wait());
        }
    }
}

fn quiet(mut command: Command) -> Command {
    command.env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

fn prober(config: &Path) -> Command {
    let mut command = quiet(Command::new(binary("prober")));
    command.env("HOME", config.parent().unwrap()).env("PROBER_CONFIG", config);
    command
}

fn prober_config(subject: &Subject<'_>, folder: &Path, pages: &str) -> PathBuf {
    let Subject { kind, home, sidecar, .. } = subject;
    let (url, token, path) = (sidecar.url(""), sidecar.token(), folder.join("prober.toml"));
    let config = format!(
        "[thresholds]\nmax_restarts_per_hour = 0\n\
         [[target]]\nkind = {kind:?}\nhome = {home:?}\nurl = {url:?}\ntoken = {token:?}\nbackup_every = 0\n\
         [[channel]]\nkind = 'webhook'\nurl = {pages:?}\n"
    );
    fs::create_dir(folder).unwrap();
    fs::write(&path, config).unwrap();
    path
}

/// It checks the process, the gateway's own route, its descriptors, its disk and that its database is there.
fn monit_config(subject: &Subject<'_>, folder: &Path, pages: &str) -> PathBuf {
    let alert = format!("then exec \"/usr/bin/curl -s {pages}\" repeat every 1 cycles");
    let route = subject
        .own_route
        .as_ref()
        .map(|url| format!("if failed url {url} with timeout 10 seconds for 2 cycles {alert}"));
    let (database, path) = (subject.home.join(subject.database), folder.join("monitrc"));
    let config = format!(
        "set daemon 30
         set pidfile {folder}/pid
         set idfile {folder}/id
         set statefile {folder}/state
         check process gateway matching \"gateway run|openclaw-gateway\"
           if does not exist {alert}
           if filedescriptors > 90% {alert}
           {route}
         check filesystem volume with path {volume}
           if space usage > 90% {alert}
           if inode usage > 90% {alert}
         check file database with path {database}
           if does not exist {alert}
           if size = 0 {alert}\n",
        folder = folder.display(),
        route = route.unwrap_or_default(),
        volume = subject.volume.display(),
        database = database.display(),
    );
    let mut file = tempfile::NamedTempFile::new_in(folder).unwrap();
    file.write_all(config.as_bytes()).unwrap();
    file.persist(&path).unwrap();
    path
}
