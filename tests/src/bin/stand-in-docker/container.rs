//! A container, the process that keeps it running, and the files in `~/.stand-in-docker` that describe it.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use readiness_tests::{Process, Signal};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const SHORTEST_BACK_OFF: Duration = Duration::from_millis(100);
/// A run that lasts this long ends the back-off.
const STEADY_AFTER: Duration = Duration::from_secs(10);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Container {
    pub id: String,
    name: String,
    policy: String,
    pub env: Vec<String>,
    /// Only shown: the command must make any mount itself.
    volumes: Vec<String>,
    command: Vec<String>,
    status: String,
    /// Its process 1.
    pub process: Option<Process>,
    pub exit_code: i32,
    started_at: Timestamp,
    finished_at: Timestamp,
    is_held_down: bool,
}

fn path(name: &str) -> PathBuf {
    let folder = std::env::home_dir().unwrap().join(".stand-in-docker");
    fs::create_dir_all(&folder).unwrap();
    folder.join(name)
}

fn append_to(name: &str) -> File {
    File::options().create(true).append(true).open(path(name)).unwrap()
}

pub(crate) fn pause() {
    std::thread::sleep(Duration::from_millis(10));
}

pub(crate) fn events() -> impl Iterator<Item = Value> {
    let text = fs::read_to_string(path("events")).unwrap_or_default();
    text.lines().flat_map(serde_json::from_str).collect::<Vec<_>>().into_iter()
}

impl Container {
    /// `words` are options, an image that means nothing here, and the command.
    pub(crate) fn create(mut words: &[&str]) -> Container {
        let id = format!("{:064x}", Timestamp::now().as_nanosecond());
        let mut it = Container { id, policy: "no".into(), ..Container::default() };
        while let [option, value, rest @ ..] = words
            && option.starts_with("--")
        {
            match *option {
                "--name" => it.name = (*value).into(),
                "--restart" => it.policy = (*value).into(),
                "--env" => it.env.push((*value).into()),
                "--volume" => it.volumes.push((*value).into()),
                "--network" => assert_eq!(*value, "host"),
                _ => panic!("the stand-in has no option {option}"),
            }
            words = rest;
        }
        (it.command, it.status) =
            (words[1..].iter().map(|it| (*it).into()).collect(), "created".into());
        it.save();
        it
    }

    pub(crate) fn all() -> impl Iterator<Item = Container> {
        let files = fs::read_dir(path("")).unwrap().flatten().map(|entry| entry.path());
        let files = files.filter(|file| file.extension().is_some_and(|it| it == "json"));
        files.filter_map(|file| serde_json::from_slice(&fs::read(file).ok()?).ok())
    }

    pub(crate) fn named(name: &str) -> Result<Container, String> {
        let found = Container::all().find(|it| it.name == name || it.id == name);
        found.ok_or(format!("No such container: {name}"))
    }

    fn now(&self) -> Container {
        Container::named(&self.id).unwrap()
    }

    fn save(&self) {
        fs::write(path(&self.id), serde_json::to_vec(self).unwrap()).unwrap();
        fs::rename(path(&self.id), path(&format!("{}.json", self.id))).unwrap();
    }

    fn update<T>(&self, change: impl FnOnce(&mut Container) -> T) -> T {
        let lock = append_to("lock");
        lock.lock().unwrap();
        let mut container = self.now();
        let result = change(&mut container);
        container.save();
        result
    }

    fn log(&self, action: &str, signal: Option<Signal>) {
        let mut attributes = json!({"name": self.name});
        signal.iter().for_each(|it| attributes["signal"] = it.as_raw().to_string().into());
        let actor = json!({"ID": self.id, "Attributes": attributes});
        let time = i64::try_from(Timestamp::now().as_nanosecond()).unwrap();
        let event =
            json!({"Type": "container", "Action": action, "Actor": actor, "timeNano": time});
        append_to("events").write_all(format!("{event}\n").as_bytes()).unwrap();
    }

    fn is_kept(&self) -> bool {
        matches!(self.status.as_str(), "running" | "restarting")
    }

    pub(crate) fn start(&self) {
        let before = self.now();
        if before.is_kept() {
            return;
        }
        self.update(|it| it.is_held_down = false);
        let mut keeper = Command::new("setsid");
        keeper.arg("--fork").arg(std::env::current_exe().unwrap()).args(["keep", &self.id]);
        let output = || append_to(&format!("{}.log", self.name));
        keeper.stdin(Stdio::null()).stdout(output()).stderr(output()).status().unwrap();
        while self.now().started_at == before.started_at {
            pause();
        }
    }

    /// Runs it, and again for as long as its policy says so.
    pub(crate) fn keep(&self) {
        let mut back_off = SHORTEST_BACK_OFF;
        loop {
            let began = Instant::now();
            let code = self.run();
            let goes_on = self.update(|it| {
                let goes_on = it.policy != "no" && !it.is_held_down;
                it.status = if goes_on { "restarting" } else { "exited" }.into();
                (it.process, it.exit_code, it.finished_at) = (None, code, Timestamp::now());
                it.log("die", None);
                goes_on
            });
            back_off =
                if began.elapsed() < STEADY_AFTER { back_off * 2 } else { SHORTEST_BACK_OFF };
            let ended = Instant::now();
            while goes_on && ended.elapsed() < back_off && !self.now().is_held_down {
                pause();
            }
            if !goes_on || self.now().is_held_down {
                return self.update(|it| it.status = "exited".into());
            }
        }
    }

    fn run(&self) -> i32 {
        // The shell's one child is the namespace's process 1.
        let script = r#"unshare --mount-proc env -i "$@"; exit $?"#;
        let mut shell = Command::new("unshare");
        shell.args(["--pid", "sh", "-c", script, "sh"]).args(&self.env).args(&self.command);
        let mut shell = shell.spawn().unwrap();
        let children = format!("/proc/{0}/task/{0}/children", shell.id());
        let mut process = None;
        while process.is_none() && shell.try_wait().unwrap().is_none() {
            let pid = fs::read_to_string(&children).unwrap_or_default().trim().parse();
            process = pid.ok().and_then(Process::with_pid);
        }
        self.update(|it| {
            (it.status, it.process, it.exit_code) = ("running".into(), process, 0);
            it.started_at = Timestamp::now();
            it.log("start", None);
        });
        shell.wait().unwrap().code().unwrap()
    }

    /// Sends a signal, and waits until it has exited or `limit` is over.
    pub(crate) fn end_with(&self, signal: Signal, limit: Duration) {
        self.update(|it| it.is_held_down = true);
        let (began, mut told) = (Instant::now(), None);
        while self.now().is_kept() && began.elapsed() < limit {
            if let Some(process) = self.now().process.filter(|it| told.replace(*it) != Some(*it)) {
                self.log("kill", Some(signal));
                process.signal(signal);
            }
            pause();
        }
    }

    pub(crate) fn stop(&self, limit: Duration) {
        if self.is_kept() {
            self.end_with(Signal::TERM, limit);
            self.end_with(Signal::KILL, Duration::MAX);
            self.log("stop", None);
        }
    }

    pub(crate) fn remove(&self) {
        assert!(!self.is_kept(), "it is running");
        fs::remove_file(path(&format!("{}.json", self.id))).unwrap();
        self.log("destroy", None);
    }

    pub(crate) fn shown(&self) -> Value {
        let mount = |(from, to)| json!({"Source": from, "Destination": to});
        let mounts = self.volumes.iter().filter_map(|it| it.split_once(':')).map(mount);
        json!({
            "Id": self.id,
            "Name": format!("/{}", self.name),
            "State": {
                "Status": self.status, "ExitCode": self.exit_code, "Error": "", "OOMKilled": false,
                "Pid": self.process.map_or(0, |it| it.pid),
                "StartedAt": self.started_at, "FinishedAt": self.finished_at,
            },
            "Config": {"Env": self.env},
            "HostConfig": {"RestartPolicy": {"Name": self.policy}, "NetworkMode": "host"},
            "Mounts": mounts.collect::<Vec<_>>(),
        })
    }
}
