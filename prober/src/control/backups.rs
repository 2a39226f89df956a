//! An operator's requests about backups and snapshots.

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use readiness_api::Problem;
use tracing::warn;

use super::TargetControl;
use crate::backup::{
    Diff, Differences, LeftOut, List, ListLeftOut, ListSetAside, Listed, Place, SetAside, Status,
    Summary,
};
use crate::engine::{Occasion, contents_of, take_snapshot};
use crate::settings::Size;
use crate::target::Failure;

impl TargetControl<'_> {
    /// Makes a backup of the settings, and then a snapshot. Returns the problems that the snapshot has shown.
    pub(crate) async fn backup(&self, accepts_loss: bool) -> Result<(String, Vec<Failure>)> {
        let settings = self.home()?.back_up(self.cx(), "on request").await;
        let made = take_snapshot(self.context, self.target, Occasion::Request(accepts_loss)).await;
        let (made, name) = (made.context("no snapshot was made")?.snapshot, &self.target.name);
        if accepts_loss {
            self.accept_where(|it| it.id.is(Problem::Lost)).await?;
        }
        if accepts_loss && made.is_none() {
            return Ok((
                self.done("the loss is accepted, and there is nothing to back up")?,
                Vec::new(),
            ));
        }
        let mut answer = self.done(&format!("backed up to {}", settings?.display()))?;
        if let Some(made) = made {
            let state = match made.is_sound() {
                true if made.good => "verified",
                true => "incomplete",
                false => "not good",
            };
            let (id, path) = (&made.id, made.path.display());
            answer += &format!("\n{name}: snapshot {id}, {state}: {}, in {path}", describe(&made));
            answer.extend(made.notes.iter().map(|note| format!("\n{name}: {note}")));
        }
        let status = Status::load(self.cx());
        let advice = "Run `prober restore --all` to bring it back. If it was deleted on purpose, run `prober backup --accept`.";
        let losses = status.holdings.into_iter().flatten().filter_map(|it| it.loss);
        Ok((answer, losses.map(|it| Failure::new(it.text, advice)).chain(status.problem).collect()))
    }

    /// A failure is only logged, since what a restore replaces is kept anyway.
    pub(super) async fn snapshot_before_restore(&self) {
        if self.target.snapshots.is_automatic()
            && let Err(cause) = take_snapshot(self.context, self.target, Occasion::Restore).await
        {
            warn!(subject = self.target.name, "no snapshot was made: {cause:#}");
        }
    }

    pub(crate) async fn snapshots(&self, verify: bool) -> Result<Listed> {
        let place = Place::of(self.cx())?;
        let listed = place.run(List { place: place.clone(), verify }).await?;
        if verify {
            Status::update(self.cx(), |status| status.record_test(&listed))?;
        }
        Ok(listed)
    }

    /// The ids of the backups of its settings, newest first.
    pub(crate) async fn settings_backups(&self) -> Result<Vec<(String, Timestamp)>> {
        self.home()?.settings_backups().await
    }

    pub(crate) async fn set_aside(&self) -> Result<SetAside> {
        let place = Place::of(self.cx())?;
        place.run(ListSetAside(place.clone())).await
    }

    pub(crate) async fn left_out(&self) -> Result<LeftOut> {
        let (place, contents) = (Place::of(self.cx())?, contents_of(self.target).await?);
        place.run(ListLeftOut { place: place.clone(), contents }).await
    }

    /// Compares a snapshot, or else the newest, with another, or else with the home.
    pub(crate) async fn differences(
        &self,
        old: Option<&str>,
        new: Option<&str>,
    ) -> Result<Differences> {
        let (place, contents) = (Place::of(self.cx())?, contents_of(self.target).await?);
        let [old, new] = [old, new].map(|it| it.map(|it| self.snapshot_name(it)).transpose());
        place.run(Diff { place: place.clone(), contents, old: old?, new: new? }).await
    }
}

/// `3 conversations, 40 messages, 212 files, 1.2 MB`
fn describe(snapshot: &Summary) -> String {
    let history = snapshot.conversations.zip(snapshot.messages);
    let history = history.map_or("no database".into(), |(chats, messages)| {
        format!("{chats} conversations, {messages} messages")
    });
    format!("{history}, {} files, {}", snapshot.files, Size(snapshot.stored_bytes as f64))
}
