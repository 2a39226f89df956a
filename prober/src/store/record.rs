//! `record.jsonl`: what has happened to one target, and who was told. Its state has what still goes on.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result};
use jiff::Timestamp;
use prober_policy::{EntryId, Episode, TargetState};
use readiness_probes::files;
use serde::{Deserialize, Serialize};

use super::incidents::add_line;
use super::{IncidentLine, LoggedOutcome, RecoveryLine, StoredFile, TargetFolder, Word};

/// The latest entries are sought only this far from the end, so that a run costs the same however many there are.
const LATEST_BYTES: u64 = 128 << 10;
const MAX_BYTES: u64 = 16 << 20;
const TOLD_LINE: &str = r#"[1,{"told""#;

/// It is stored as a list of the format's version and this.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Line {
    Incident(Box<IncidentLine>),
    Step(RecoveryLine),
    Episode(Episode),
    /// A channel of this kind has accepted a page.
    Told {
        kind: String,
        entries: Vec<EntryId>,
    },
}

pub(crate) struct RecordFile(StoredFile);

/// What a record says, with what still goes on.
#[derive(Default)]
pub(crate) struct Story {
    /// Each as it last stood, newest first.
    pub incidents: Vec<IncidentLine>,
    /// Newest first.
    pub episodes: Vec<Episode>,
    pub told: HashMap<EntryId, BTreeSet<String>>,
    /// Something before this is left out, or could not be read.
    pub whole_since: Option<Timestamp>,
    pub unreadable: usize,
}

impl TargetFolder {
    pub(crate) fn record(&self) -> RecordFile {
        RecordFile(self.file("record.jsonl"))
    }
}

impl RecordFile {
    pub(crate) fn add(&self, lines: impl IntoIterator<Item = Line>) -> Result<()> {
        let text = lines.into_iter().map(|line| line.to_text()).collect::<Vec<_>>().join("\n");
        if text.is_empty() {
            return Ok(());
        }
        let written = self.0.append().and_then(|opened| add_line(opened, &text));
        written.with_context(|| format!("cannot write {}", self.0.path().display()))
    }

    /// The end of the record, or all of it, and whether there is more before that.
    pub(crate) fn text(&self, is_whole: bool) -> (String, bool) {
        let (path, mut left) = (self.0.path(), if is_whole { MAX_BYTES } else { LATEST_BYTES });
        let (mut text, mut is_cut) = (String::new(), false);
        for path in [path.to_owned(), path.with_added_extension("1")] {
            let Ok(length) = path.metadata().map(|it| it.len()) else { continue };
            if left > 0 {
                text.insert_str(
                    0,
                    &(files::tail(&path, left, usize::MAX).unwrap_or_default() + "\n"),
                );
            }
            is_cut |= length > left;
            left = left.saturating_sub(length);
        }
        (text, is_cut)
    }
}

impl Line {
    pub(crate) fn to_text(&self) -> String {
        serde_json::to_string(&(1, self)).unwrap_or_default()
    }

    /// `None` for a line that is damaged, or from a later version.
    pub(crate) fn parse(text: &str) -> Option<Line> {
        serde_json::from_str(text)
            .ok()
            .and_then(|(version, line): (u32, _)| (version == 1).then_some(line))
    }
}

impl Story {
    /// Reads a record's text from its end, until it has `most` incidents or three times as many episodes.
    pub(crate) fn read(
        (text, is_cut): &(String, bool),
        name: &str,
        state: &TargetState,
        most: usize,
    ) -> Story {
        let (mut story, mut ids, mut is_full) = (Story::default(), HashSet::new(), false);
        let (record, now) = (&state.record, Timestamp::now());
        let unlogged = record.unlogged.incidents.iter().map(|it| (&it.incident, it.at));
        let present =
            unlogged.chain(record.incident().map(|it| (it, now))).rev().filter_map(|(it, at)| {
                Some(Line::Incident(IncidentLine::of(it.id.as_ref()?, name, it, at).into()))
            });
        let episodes = state.open_episodes().chain(record.unlogged.episodes.iter().cloned());
        for line in present.chain(episodes.map(Line::Episode)) {
            story.take(line, &mut ids);
        }
        let mut oldest = now;
        for line in text.lines().rev().filter(|line| !line.trim().is_empty()) {
            if is_full && !line.starts_with(TOLD_LINE) {
                continue;
            }
            let Some(mut line) = Line::parse(line) else {
                story.unreadable += 1;
                story.whole_since.get_or_insert(oldest);
                continue;
            };
            match &mut line {
                Line::Incident(it) => {
                    oldest = oldest.min(it.timestamp);
                    // Only the state can have one that is open.
                    if it.is_open() {
                        it.recovery_result = Word::Own(LoggedOutcome::Unknown);
                    }
                }
                Line::Episode(it) => oldest = oldest.min(it.ended.unwrap_or(it.began)),
                Line::Step(_) | Line::Told { .. } => {}
            }
            story.take(line, &mut ids);
            is_full =
                story.incidents.len() >= most || story.episodes.len() >= most.saturating_mul(3);
        }
        if is_full || *is_cut {
            story.whole_since.get_or_insert(oldest);
        }
        story.incidents.sort_by_key(|it| std::cmp::Reverse(it.timestamp));
        story.episodes.sort_by_key(|it| std::cmp::Reverse(it.began));
        story
    }

    /// The newest line about anything is taken first, and is the one that holds.
    fn take(&mut self, line: Line, ids: &mut HashSet<EntryId>) {
        match line {
            Line::Incident(it) if ids.insert(EntryId::of_incident(it.timestamp)) => {
                self.incidents.push(*it)
            }
            Line::Episode(it) if ids.insert(it.id()) => self.episodes.push(it),
            Line::Told { kind, entries } => {
                for entry in entries {
                    self.told.entry(entry).or_default().insert(kind.clone());
                }
            }
            Line::Incident(_) | Line::Episode(_) | Line::Step(_) => {}
        }
    }
}
