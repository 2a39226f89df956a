//! The weekly note, and what else follows a gateway's run without being a step of the policy.

use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use prober_policy::{
    Notification, NotificationKind, Now, Priority, SpanKind, Topic, format_duration,
};
use readiness_api::Checks;
use serde::{Deserialize, Serialize};
use tracing::warn;

use super::TargetControl;
use super::usage::first_day;
use crate::backup::Status;
use crate::engine::age_of;
use crate::notify::render;
use crate::store::{Format, StoredFile};
use crate::sys::{clock, console};

const WEEK: Duration = Duration::from_hours(7 * 24);

#[derive(Serialize, Deserialize)]
struct Week {
    began: Now,
}

impl Format for Week {}

pub(super) fn event(
    name: &str,
    priority: Priority,
    headline: String,
    details: Vec<String>,
) -> Notification {
    let (at, kind) = (Timestamp::now(), NotificationKind::Event);
    let id = format!("{name}-{}", at.as_millisecond());
    Notification {
        id,
        at,
        kind,
        priority,
        headline,
        details,
        advice: None,
        offers: Vec::new(),
        topic: Topic::default(),
    }
}

impl TargetControl<'_> {
    /// Whether [`Self::follow_run`] has anything to do.
    pub(crate) fn has_follow_up(&self, checks: &Checks) -> bool {
        self.may_need_brake(checks) || self.is_note_due()
    }

    /// Applies the brake and sends the weekly note, if they are due. Returns what was sent.
    pub(crate) async fn follow_run(&self, checks: &Checks) -> Vec<Notification> {
        let each = [self.brake_if_due(checks).await, self.note_if_due(checks).await];
        let logged =
            each.map(|it| it.inspect_err(|error| warn!(subject = self.target.name, "{error:#}")));
        logged.into_iter().flatten().flatten().collect()
    }

    /// Sends nothing while the target is muted.
    pub(super) async fn tell(&self, notification: Notification) -> Result<Option<Notification>> {
        if self.files().read(&clock::now()).muted.is_some() {
            return Ok(None);
        }
        if self.context.print_notifications {
            console::print(render(&self.target.name, &notification));
        }
        let (target, all) = (self.target, std::slice::from_ref(&notification));
        self.context.pager.enqueue(&target.name, &target.key(), all).await?;
        Ok(Some(notification))
    }

    fn week_file(&self) -> StoredFile {
        self.target.folder(&self.context.store).file("week.json")
    }

    fn week(&self) -> Option<Week> {
        self.week_file().load().ok().flatten()
    }

    fn is_note_due(&self) -> bool {
        self.target.home().is_some()
            && self.target.usage.weekly_note
            && self.week().is_none_or(|week| clock::now().elapsed_since(&week.began) >= WEEK)
    }

    /// The first run begins the first week. A mute puts the note off.
    async fn note_if_due(&self, checks: &Checks) -> Result<Option<Notification>> {
        let lock = self.target.folder(&self.context.store).file("week.lock").try_lock();
        if !matches!(lock, Ok(Some(_)))
            || !self.is_note_due()
            || self.files().read(&clock::now()).muted.is_some()
        {
            return Ok(None);
        }
        let is_first = self.week().is_none();
        // Saved first, so that a full disk cannot make every run send one.
        self.week_file()
            .save(&Week { began: clock::now() }, true)
            .context("cannot record the week")?;
        if is_first {
            return Ok(None);
        }
        self.tell(event(
            "week",
            Priority::Low,
            "in the last week".into(),
            self.week_in_lines(checks).await,
        ))
        .await
    }

    async fn week_in_lines(&self, checks: &Checks) -> Vec<String> {
        let time = self.target.stored(&self.context.store).state.record.spans.within(WEEK);
        let lengths = [
            (SpanKind::Down, "down"),
            (SpanKind::Degraded, "degraded"),
            (SpanKind::Stopped, "stopped or restarting"),
            (SpanKind::Unwatched, "not watched"),
        ];
        let lengths = lengths.into_iter().filter(|(kind, _)| time.of(*kind).as_secs() > 0);
        let lengths: String = lengths
            .map(|(kind, word)| format!(", {word} for {}", format_duration(time.of(kind))))
            .collect();
        let ledger = match self.target.kind.home() {
            Some(home) => home.usage(self.cx()).await.ok(),
            None => None,
        };
        let (since, usage) = (first_day(7), checks.usage.as_ref());
        let is_counted = usage.is_some_and(|it| it.calls_last_day.is_some());
        let spent =
            ledger.as_ref().map(|it| it.since(since)).filter(|it| is_counted || !it.is_empty());
        let turns = ledger
            .map(|it| it.turns_since(since))
            .filter(|turns| *turns > 0 || usage.is_some_and(|it| it.loops.is_some()));
        // A gateway that has never had a job has no such check.
        let jobs = checks.jobs.as_ref().map_or(Some("none".into()), |jobs| {
            let at_fault =
                [jobs.failed, jobs.undelivered, jobs.unscheduled, jobs.stuck, jobs.overdue];
            Some(format!(
                "{} enabled, {} at fault now",
                jobs.enabled?,
                at_fault.into_iter().flatten().sum::<u64>()
            ))
        });
        let snapshot =
            Status::load(self.cx()).newest_good().map(|made| format!("{} ago", age_of(made)));
        [
            ("Uptime", time.uptime_percent().map(|percent| format!("{percent}%{lengths}"))),
            ("Turns", turns.map(|count| format!("{count} answered"))),
            ("Jobs", jobs),
            ("Usage", spent.map(|amount| amount.to_string())),
            ("Newest snapshot", snapshot.or(Some("none".into()))),
        ]
        .map(|(label, text)| format!("{label}: {}.", text.as_deref().unwrap_or("unknown")))
        .into()
    }
}
