//! An operator's controls. Each is a file of its own that needs no lock, so it works while a run is
//! busy. Each expires, except an order to stop or to restore, which ends when the target is started.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use prober_policy::{
    Controls, Exchange, Now, Orders, PlannedRestart, PlannedRestartKind, Request, RestoreStage,
};
use readiness_probes::process::Identity;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::TargetFolder;
use super::file::{Format, StoredFile};
use crate::settings::name_from;
use crate::sys::{clock, processes};

/// A request that no run has taken by then is no longer what its sender wants.
const REQUEST_LIFE: Duration = Duration::from_mins(15);
const REQUEST_FILES: [&str; 4] = ["reset.json", "verify.json", "restart.json", "mend.json"];
/// Several answers may wait at once, so each is a file in this folder.
const ANSWERS: &str = "answers";
const STOP_FILE: &str = "stop.json";
const RESTORE_FILE: &str = "restore.json";
const WINDOWS_FILE: &str = "excuses.json";
const WINDOWS_KEPT: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Hold {
    Pause,
    Mute,
}

/// Something that is in force for a time.
#[derive(Serialize, Deserialize)]
struct Timed<T> {
    set: Now,
    seconds: u64,
    what: T,
}

impl<T: Serialize + serde::de::DeserializeOwned> Format for Timed<T> {}

/// A `prober maintain` at work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Maintenance {
    /// It ends with this process, however that ends. A gateway's has none, since any run carries it on.
    pub holder: Option<Identity>,
    pub program: String,
}

/// A `prober stop`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct StopOrder {
    /// The command, for as long as it is at work.
    pub holder: Option<Identity>,
    /// The process that it stopped.
    pub instance: Option<String>,
    /// Its supervisor showed a failure already, which therefore is no sign of a later start.
    #[serde(default)]
    pub had_failed: bool,
    /// The command found that it had crashed.
    #[serde(default)]
    pub had_crashed: bool,
}

impl Format for StopOrder {}

/// A restore that has been begun, and whose target has not been seen alive since.
#[derive(Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub(crate) enum RestoreOrder {
    Exchange(Exchange),
    Start,
}

impl Format for RestoreOrder {}

/// Spans of time in which a start was announced, for a run that comes only after it is all over.
#[derive(Default, Serialize, Deserialize)]
struct PlannedStartWindows {
    spans: Vec<(Timestamp, Timestamp)>,
}

impl Format for PlannedStartWindows {}

/// The controls of one target.
pub(crate) struct ControlFiles(pub TargetFolder);

impl ControlFiles {
    fn file(&self, name: &str) -> StoredFile {
        self.0.file(name)
    }

    fn save(&self, name: &str, value: &impl Format) -> Result<()> {
        let file = self.file(name);
        file.save(value, true)
            .map(drop)
            .with_context(|| format!("cannot write {}", file.path().display()))
    }

    fn set<T: Serialize + serde::de::DeserializeOwned>(
        &self,
        name: &str,
        what: T,
        life: Duration,
    ) -> Result<()> {
        self.save(name, &Timed { set: clock::now(), seconds: life.as_secs(), what })
    }

    /// What is in force, and for how much longer.
    fn get<T: Serialize + serde::de::DeserializeOwned>(
        &self,
        name: &str,
        now: &Now,
    ) -> Option<(Timed<T>, Duration)> {
        let timed: Timed<T> = self.file(name).load().ok()??;
        let left = Duration::from_secs(timed.seconds).saturating_sub(now.elapsed_since(&timed.set));
        (!left.is_zero()).then_some((timed, left))
    }

    fn clear(&self, name: &str) -> Result<()> {
        let file = self.file(name);
        file.remove().with_context(|| format!("cannot remove {}", file.path().display()))
    }

    pub(crate) fn read(&self, now: &Now) -> Controls {
        let held = |hold: Hold| self.get::<()>(hold.file_name(), now).map(|(_, left)| left);
        let requests = (REQUEST_FILES.into_iter().map(String::from).chain(self.answer_files()))
            .filter_map(|name| self.get(&name, now))
            .map(|(timed, _)| timed.what)
            .collect();
        Controls { paused: held(Hold::Pause), muted: held(Hold::Mute), requests }
    }

    pub(crate) fn held_until(&self, hold: Hold, now: &Now) -> Option<Timestamp> {
        let (_, left) = self.get::<()>(hold.file_name(), now)?;
        Timestamp::from_second(now.after(left).wall.as_second()).ok()
    }

    fn answer_files(&self) -> Vec<String> {
        let folder = self.file(ANSWERS).path().read_dir();
        let names = folder
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|it| it.file_name().into_string().ok());
        let mut names: Vec<_> = names
            .filter(|name| name.ends_with(".json"))
            .map(|name| format!("{ANSWERS}/{name}"))
            .collect();
        names.sort();
        names
    }

    pub(crate) fn hold(&self, hold: Hold, span: Duration) -> Result<()> {
        self.set(hold.file_name(), (), span)
    }

    pub(crate) fn resume(&self) -> Result<()> {
        [Hold::Pause, Hold::Mute].into_iter().try_for_each(|hold| self.clear(hold.file_name()))
    }

    /// Leaves a request for whichever run has the target next.
    pub(crate) fn request(&self, request: Request) -> Result<()> {
        self.set(&file_name_of(&request), request, REQUEST_LIFE)
    }

    pub(crate) fn consume(&self, request: &Request) -> Result<()> {
        self.clear(&file_name_of(request))
    }

    pub(crate) fn order_stop(&self, order: &StopOrder) -> Result<()> {
        self.clear(&file_name_of(&Request::Restart { force: false }))?;
        self.save(STOP_FILE, order)
    }

    pub(crate) fn stop_order(&self) -> Option<StopOrder> {
        self.file(STOP_FILE).load().ok()?
    }

    pub(crate) fn cancel_stop(&self) -> Result<()> {
        self.clear(STOP_FILE)
    }

    pub(crate) fn order_restore(&self, order: &RestoreOrder) -> Result<()> {
        self.save(RESTORE_FILE, order)
    }

    pub(crate) fn restore_order(&self) -> Option<RestoreOrder> {
        self.file(RESTORE_FILE).load().ok()?
    }

    pub(crate) fn end_restore(&self) -> Result<()> {
        self.clear(RESTORE_FILE)
    }

    pub(crate) fn awaits_start(&self) -> bool {
        matches!(self.restore_order(), Some(RestoreOrder::Start))
    }

    pub(crate) fn begin_maintenance(
        &self,
        maintenance: Maintenance,
        limit: Duration,
    ) -> Result<()> {
        self.set("maintenance.json", maintenance, limit)?;
        self.expect_starts(limit)
    }

    pub(crate) fn end_maintenance(&self) -> Result<()> {
        self.clear("maintenance.json")
    }

    pub(crate) fn is_maintained(&self) -> bool {
        self.maintenance(&clock::now()).is_some()
    }

    fn maintenance(&self, now: &Now) -> Option<Timed<Maintenance>> {
        let (timed, _) = self.get::<Maintenance>("maintenance.json", now)?;
        (timed.set.boot == now.boot && timed.what.holder.is_none_or(processes::exists))
            .then_some(timed)
    }

    /// Starts from now on are planned, for `span` or until [`Self::stop_expecting_starts`].
    pub(crate) fn expect_starts(&self, span: Duration) -> Result<()> {
        let (mut windows, now) = (self.windows(), Timestamp::now());
        windows.spans.insert(0, (now, now.checked_add(span).unwrap_or(now)));
        windows.spans.truncate(WINDOWS_KEPT);
        self.save(WINDOWS_FILE, &windows)
    }

    pub(crate) fn stop_expecting_starts(&self) -> Result<()> {
        let (mut windows, now) = (self.windows(), Timestamp::now());
        windows.spans.iter_mut().for_each(|(_, end)| *end = now.min(*end));
        self.save(WINDOWS_FILE, &windows)
    }

    fn windows(&self) -> PlannedStartWindows {
        self.file(WINDOWS_FILE).load().ok().flatten().unwrap_or_default()
    }

    /// What is in force, as facts. Only a target with a home can be restored.
    pub(crate) fn orders(&self, has_home: bool, now: &Now) -> Orders {
        let stop =
            self.stop_order().map(|StopOrder { holder, instance, had_failed, had_crashed }| {
                prober_policy::StopOrder {
                    is_under_way: holder.is_some_and(processes::exists),
                    instance,
                    had_failed,
                    had_crashed,
                }
            });
        let restore = has_home.then(|| self.restore_order()).flatten().map(|order| match order {
            RestoreOrder::Start => RestoreStage::AwaitsStart,
            RestoreOrder::Exchange(it) => {
                it.obstacle.map_or(RestoreStage::Exchanging, RestoreStage::Blocked)
            }
        });
        let maintenance = self.maintenance(now).map(|timed| PlannedRestart {
            id: format!("maintenance {}", timed.set.wall),
            kind: PlannedRestartKind::Work(Duration::from_secs(timed.seconds)),
            reason: format!("maintenance by {}", timed.what.program),
            superseded: false,
        });
        Orders {
            stop,
            restore,
            maintenance,
            start_windows: self.windows().spans,
            overrides_stops: false,
        }
    }
}

impl Hold {
    fn file_name(self) -> &'static str {
        match self {
            Hold::Pause => "pause.json",
            Hold::Mute => "mute.json",
        }
    }
}

fn file_name_of(request: &Request) -> String {
    let [reset, verify, restart, mend] = REQUEST_FILES.map(String::from);
    match request {
        Request::Reset => reset,
        Request::Verify => verify,
        Request::Restart { .. } | Request::BringUp => restart,
        Request::Maintained { .. } => format!("{ANSWERS}/maintained.json"),
        Request::Accept { faults } => {
            digest_name("accept", &faults.iter().map(ToString::to_string).collect::<String>())
        }
        Request::RestartFor { .. } => mend,
        Request::RestoreConcluded { .. } => format!("{ANSWERS}/restore.json"),
        Request::Acknowledge { fault } => {
            digest_name("ack", &fault.as_ref().map(ToString::to_string).unwrap_or_default())
        }
        Request::Answer(answer) => {
            format!("{ANSWERS}/{}.json", name_from(&answer.token))
        }
    }
}

fn digest_name(verb: &str, about: &str) -> String {
    let digest = Sha256::digest(about).first_chunk().copied().unwrap_or_default();
    format!("{ANSWERS}/{verb}-{:x}.json", u64::from_le_bytes(digest))
}
