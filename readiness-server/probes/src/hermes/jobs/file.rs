//! `cron/jobs.json`, in which Hermes keeps each job beside the outcome of its last run.

use std::path::Path;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::python_json::{self, Json};
use crate::files::{self, ReadError};

const MAX_BYTES: u64 = 8 << 20;
/// Any further jobs are not read.
const MAX_JOBS: usize = 10_000;
/// How Hermes begins the error of a run that its own shutdown cut short.
pub(super) const SHUTDOWN_ERRORS: [&str; 3] =
    ["Gateway shutdown", "Interrupted by gateway shutdown", "Interrupted by shutdown"];

/// Far more of an error than a page shows, so that no key is cut where it could be seen.
const MAX_ERROR_BYTES: usize = 2500;

/// One scheduled job.
#[derive(Clone, Debug)]
pub struct Job {
    /// Where it stands in its schedule.
    pub state: JobState,
    /// How its last run ended.
    pub outcome: RunOutcome,
    /// When its last run ended.
    pub last_run_at: Option<Timestamp>,
    pub(super) id: Option<String>,
    /// False for a job that is disabled, paused or completed.
    pub(super) is_enabled: bool,
    pub(super) next_run_at: Option<Timestamp>,
    /// When a scheduler last said that it was running this job.
    pub(super) claimed_at: Option<Timestamp>,
    /// Hermes itself has turned it off, as after its last run. No person has.
    pub(super) is_retired: bool,
    /// The error of its last run or delivery, which may hold a secret.
    pub(super) error: Option<String>,
    name: Option<String>,
}

/// Where a job stands in its schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    /// It is to run again. An unknown state counts as this one.
    Scheduled,
    /// Someone has paused it.
    Paused,
    /// It has had its last run.
    Completed,
    /// It should repeat, and Hermes cannot work out when.
    NoNextRun,
}

/// How a job's last run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunOutcome {
    /// It succeeded, or there has been no run.
    Fine,
    /// It failed, or could not be started.
    Failed,
    /// The gateway shut down during it.
    Interrupted,
    /// It succeeded, and its result could not be sent.
    Undelivered,
    /// It has run, and its record has a status that this version does not know.
    Unknown,
}

/// The jobs in a file, or `None` if Hermes could not load them.
pub fn read_jobs(path: &Path) -> Result<Option<Vec<Job>>, ReadError> {
    files::read_limited(path, MAX_BYTES).map(parse)
}

/// A time with an offset, or else in this host's zone.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    let local = |at: DateTime| TimeZone::system().to_timestamp(at).ok();
    text.parse().ok().or_else(|| local(text.parse().ok()?))
}

fn parse(mut bytes: Vec<u8>) -> Option<Vec<Job>> {
    python_json::make_strict(&mut bytes);
    let stored = Json::parse(str::from_utf8(files::without_bom(&bytes)).ok()?)?;
    // Hermes takes a bare list, and a record with no list.
    let list = match stored.fields(["jobs"]) {
        [Some(list)] if list.is_list() => list,
        [Some(other)] => return (other.is_object() && !other.is_truthy()).then(Vec::new),
        [None] if stored.is_list() => stored,
        [None] => return (stored.is_object() && !has_list(stored)).then(Vec::new),
    };
    let mut jobs = Vec::new();
    list.for_each(|_, record| {
        if record.is_object() && jobs.len() < MAX_JOBS {
            jobs.push(Job::of(record));
        }
    });
    Some(jobs)
}

/// Jobs that are listed under another key never run.
fn has_list(record: Json<'_>) -> bool {
    let mut found = false;
    record.for_each(|_, value| found |= value.is_list() && value.is_truthy());
    found
}

impl Job {
    /// Its name, if it has this id.
    pub(in crate::hermes) fn name_if(&self, id: &str) -> Option<&str> {
        self.name.as_deref().filter(|_| self.id.as_deref() == Some(id))
    }

    /// Stands for a job that Hermes has removed although it never succeeded.
    pub(super) fn removed(name: String, at: Timestamp, error: String) -> Self {
        Self {
            state: JobState::Completed,
            outcome: RunOutcome::Failed,
            last_run_at: Some(at),
            id: None,
            is_enabled: false,
            next_run_at: None,
            claimed_at: None,
            is_retired: true,
            error: Some(error),
            name: Some(name),
        }
    }

    /// Its name, or else its id. This is the user's own text.
    pub fn label(&self) -> &str {
        self.name.as_deref().or(self.id.as_deref()).unwrap_or("one with no name")
    }

    fn of(record: Json<'_>) -> Self {
        let [id, name, enabled, paused_at, state] =
            record.fields(["id", "name", "enabled", "paused_at", "state"]);
        let [last_run_at, next_run_at, run_claim, fire_claim] =
            record.fields(["last_run_at", "next_run_at", "run_claim", "fire_claim"]);
        let state = match text(state).as_deref() {
            Some("paused") => JobState::Paused,
            Some("completed") => JobState::Completed,
            Some("error") => JobState::NoNextRun,
            _ => JobState::Scheduled,
        };
        let claimed_at = |claim: Option<Json<'_>>| time(claim?.fields(["at"])[0]);
        let [error, delivery_error, fire_error, paused_reason] = record.fields([
            "last_error",
            "last_delivery_error",
            "last_fire_error",
            "paused_reason",
        ]);
        let fire_error = fire_error.and_then(|it| it.fields(["detail"])[0]);
        let mut error = text(error).or_else(|| text(fire_error)).or_else(|| text(delivery_error));
        error.iter_mut().for_each(|it| it.truncate(it.floor_char_boundary(MAX_ERROR_BYTES)));
        let is_paused_by_hermes =
            text(paused_reason).is_some_and(|it| it.to_ascii_lowercase().starts_with("auto-"));
        Self {
            is_retired: state == JobState::Completed || is_paused_by_hermes,
            error,
            state,
            outcome: RunOutcome::of(record),
            last_run_at: time(last_run_at),
            id: text(id),
            is_enabled: enabled.is_none_or(Json::is_truthy)
                && !paused_at.is_some_and(Json::is_truthy)
                && !matches!(state, JobState::Paused | JobState::Completed),
            next_run_at: time(next_run_at),
            claimed_at: claimed_at(run_claim).max(claimed_at(fire_claim)),
            name: text(name),
        }
    }
}

impl RunOutcome {
    fn of(record: Json<'_>) -> Self {
        let [status, error, delivery_error, fire_error, last_run_at] = record.fields([
            "last_status",
            "last_error",
            "last_delivery_error",
            "last_fire_error",
            "last_run_at",
        ]);
        let status = text(status);
        let has_failed = match status.as_deref() {
            // The run could not be started, and so has no status.
            _ if fire_error.is_some_and(Json::is_truthy) => true,
            Some("error" | "blocked_config") => true,
            Some("ok" | "delivery_queued" | "delivery_failed") => false,
            None if text(last_run_at).is_none() => false,
            // Hermes clears the error at each success, so one that is there tells what a new status means.
            _ if error.is_some_and(Json::is_truthy) => true,
            _ => return Self::Unknown,
        };
        let is_shutdown = |error: String| SHUTDOWN_ERRORS.iter().any(|it| error.starts_with(it));
        if has_failed {
            if text(error).is_some_and(is_shutdown) { Self::Interrupted } else { Self::Failed }
        } else if status.as_deref() == Some("delivery_failed")
            || delivery_error.is_some_and(Json::is_truthy)
        {
            Self::Undelivered
        } else {
            Self::Fine
        }
    }
}

fn text(value: Option<Json<'_>>) -> Option<String> {
    value?.text().filter(|text| !text.is_empty())
}

fn time(value: Option<Json<'_>>) -> Option<Timestamp> {
    parse_time(&text(value)?)
}

#[cfg(test)]
impl Job {
    pub(super) fn with(fields: &str) -> Self {
        parse(format!("[{{{fields}}}]").into()).unwrap().remove(0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_file_is_invalid_only_where_hermes_cannot_load_it() {
        let cases: &[(&[u8], Option<usize>)] = &[
            (br#"{"jobs": [{}, {}], "updated_at": "now"}"#, Some(2)),
            (b"\xEF\xBB\xBF [{}]\r\n", Some(1)),
            (b"{}", Some(0)),
            (br#"{"jobs": { }}"#, Some(0)),
            (br#"{"jobs": 1, "jobs": [{}]}"#, Some(1)),
            (b"[{\"prompt\": \"a\\\"\n\0b\\\\\"}]", Some(1)),
            (br#"[{"a": NaN, "b": -Infinity, "c": 1e999, "name": "\ud83d"}]"#, Some(1)),
            (br#"[{"name": 1, "state": [], "run_claim": "x", "next_run_at": {}}, 7]"#, Some(1)),
            (b"", None),
            (b"null", None),
            (br#"{"tasks": [{}]}"#, None),
            (br#""jobs""#, None),
            (br#"{"jobs": null}"#, None),
            (br#"{"jobs": {"a": {}}}"#, None),
            (br#"{"jobs": [{},]}"#, None),
            (br#"{"jobs": [{"#, None),
            (b"[] []", None),
            (b"[1NaN]", None),
            (b"[-NaN]", None),
            (b"[]\0\0", None),
            (b"[{\"name\": \"caf\xE9\"}]", None),
            (b"\xFF\xFE[\0]\0", None),
        ];
        for (bytes, count) in cases {
            let jobs = parse(bytes.to_vec());
            assert_eq!(jobs.map(|jobs| jobs.len()), *count, "{}", bytes.escape_ascii());
        }
        assert_eq!(Job::with(r#""name": "NaN to Infinity""#).label(), "NaN to Infinity");
    }

    #[test]
    fn a_lone_surrogate_hides_nothing() {
        let job = Job::with(
            r#""\ud83d": 1, "last_status": "error", "last_error": "\udce9\ud83d\ud83d\ude00\\ud83d""#,
        );
        assert_eq!(job.outcome, RunOutcome::Failed);
        assert_eq!(job.error.unwrap(), "\u{fffd}\u{fffd}😀\\ud83d");
    }

    #[test]
    fn a_flood_of_jobs_or_of_brackets_is_bounded() {
        let flood = format!("[{}{{}}]", "{},".repeat(2 * MAX_JOBS));
        assert_eq!(parse(flood.into()).unwrap().len(), MAX_JOBS);
        assert!(parse("[".repeat(1 << 20).into()).is_none());
    }

    #[test]
    fn each_status_has_its_outcome() {
        use RunOutcome::{Failed, Fine, Interrupted, Undelivered, Unknown};
        for (status, more, outcome) in [
            ("ok", r#""last_delivery_error": null"#, Fine),
            ("ok", r#""last_delivery_error": """#, Fine),
            ("ok", r#""last_delivery_error": "refused""#, Undelivered),
            ("error", r#""last_delivery_error": "refused""#, Failed),
            ("error", r#""last_error": "Gateway shutdown (final) killed it""#, Interrupted),
            ("error", r#""last_error": "Script exited: Gateway shutdown""#, Failed),
            ("blocked_config", r#""last_error": null"#, Failed),
            ("delivery_failed", r#""last_error": null"#, Undelivered),
            ("delivery_queued", r#""last_error": null"#, Fine),
            ("a new status", r#""last_error": null"#, Unknown),
            ("ok", r#""last_fire_error": {"detail": "no worker"}"#, Failed),
            ("a new status", r#""last_error": "it broke""#, Failed),
        ] {
            let fields = format!(r#""last_status": "{status}", {more}"#);
            assert_eq!(Job::with(&fields).outcome, outcome, "{fields}");
        }
    }

    #[test]
    fn a_job_is_enabled_unless_something_says_otherwise() {
        for fields in [
            "",
            r#""enabled": NaN"#,
            r#""enabled": 1, "paused_at": null"#,
            r#""state": "a new state""#,
        ] {
            assert!(Job::with(fields).is_enabled, "{fields}");
        }
        for fields in [
            r#""enabled": false"#,
            r#""enabled": null"#,
            r#""enabled": 0"#,
            r#""state": "paused""#,
            r#""state": "completed""#,
            r#""enabled": true, "paused_at": "2026-01-01T00:00:00+00:00""#,
        ] {
            assert!(!Job::with(fields).is_enabled, "{fields}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_name_is_read_back_and_any_cut_is_invalid(name in ".{1,20}", cut in any::<prop::sample::Index>()) {
            let file = serde_json::json!({"jobs": [{"name": name}]}).to_string().into_bytes();
            prop_assert!(parse(file[..cut.index(file.len())].to_vec()).is_none());
            let jobs = parse(file).unwrap();
            prop_assert_eq!(jobs[0].label(), name);
        }
    }
}
