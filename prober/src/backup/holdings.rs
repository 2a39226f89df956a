//! What an agent had at its last snapshot, and whether much of that has gone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use readiness_probes::path::below;
use serde::{Deserialize, Serialize};

use super::index::Entry;
use super::measure::{Amount, amount};
use super::names::{Names, Patterns, is_within};
use super::stamp::Stamp;
use crate::sys::console::one_line;
use crate::sys::owner::Job;
use crate::target::{Contents, Measure};

/// The loss of fewer messages or rows than this is not told from the tidying of a trial.
const FEWEST: u64 = 4;
/// A table that is a queue drains by itself, so only a larger one is expected to keep most of its rows.
const FEWEST_TO_SHRINK: u64 = 100;
/// A shorter memory shrinks to a fraction by an ordinary edit.
const FEWEST_BYTES_TO_SHRINK: u64 = 1000;
/// A memory this short is one entry, which the agent may itself have removed to write another.
const FEWEST_BYTES_TO_LAST: u64 = 100;
/// So many skills or jobs are a large loss, however many are left.
const MANY: usize = 10;
const MOST_DATABASES: usize = 200;
/// An editor empties a file for a moment when it saves.
const SECOND_LOOK_AFTER: Duration = Duration::from_millis(100);

/// One thing that is watched, and how much of it there was when it was last known to be whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Holding {
    pub path: String,
    pub measure: Measure,
    pub(super) count: u64,
    /// It is a database that `prober restore --database` is about.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_core: bool,
    /// The name of each skill or job, by its id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    names: BTreeMap<String, String>,
    /// The Unix time of its last message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    until: Option<f64>,
    /// While a database has this stamp, it need not be opened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stamp: Option<Stamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loss: Option<Loss>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Loss {
    /// Says what went.
    pub text: String,
    /// New data would pass for the old, so this ends only if there is exactly as much as before.
    is_lasting: bool,
}

impl Holding {
    fn new(path: &str, measure: Measure, count: u64) -> Holding {
        let (path, names) = (path.into(), BTreeMap::new());
        Holding {
            path,
            measure,
            count,
            is_core: false,
            names,
            until: None,
            stamp: None,
            loss: None,
        }
    }

    pub(super) fn of_history(
        path: &str,
        contents: &Contents,
        count: u64,
        until: Option<f64>,
    ) -> Holding {
        let measure = Measure::Conversations(contents.history.survivors.clone());
        Holding {
            until,
            is_core: matches(&contents.core, path),
            ..Holding::new(path, measure, count)
        }
    }

    /// Tells it from every other of its home.
    pub(crate) fn key(&self) -> String {
        let what = match self.measure {
            Measure::Home(_) => "home",
            Measure::Conversations(_) | Measure::Rows => "database",
            Measure::Memories => "memories",
            Measure::File => "file",
            Measure::Skills => "skills",
            Measure::JobsInFile(_) | Measure::JobsInDatabase(_) => "jobs",
        };
        format!("{what} {}", one_line(&self.path, 200))
    }

    fn is_same_thing(&self, other: &Holding) -> bool {
        self.path == other.path && self.key() == other.key()
    }

    pub(crate) fn is_home(&self) -> bool {
        matches!(self.measure, Measure::Home(_))
    }

    /// The same thing, as much as there is of it now.
    fn recounted(&self, home: &Path) -> Option<Holding> {
        let new = |count| Holding {
            is_core: self.is_core,
            ..Holding::new(&self.path, self.measure.clone(), count)
        };
        match amount(&below(home, &self.path), &self.measure, self.until) {
            // The agent may be about to prune all that did not count before.
            Amount::Count(count) if self.until.is_some() || self.measure == Measure::Rows => {
                Some(Holding { until: self.until, ..new(count.min(self.count)) })
            }
            Amount::Count(count) => Some(new(count)),
            Amount::Names(names) => Some(Holding { count: names.len() as u64, names, ..new(0) }),
            Amount::Missing | Amount::Damaged(_) | Amount::Unknown => None,
        }
    }

    fn look(&self, home: &Path) -> Option<Loss> {
        let path = below(home, &self.path);
        let is_unchanged = self.stamp.is_some() && self.stamp == Stamp::of_database(&path);
        if self.is_home() || self.count == 0 || is_unchanged {
            return None;
        }
        self.loss_with(amount(&path, &self.measure, self.until))
    }

    fn loss_with(&self, amount: Amount) -> Option<Loss> {
        let (name, had) = (one_line(&self.path, 200), self.count);
        let loss = |text, is_lasting| Some(Loss { text, is_lasting });
        let was_lasting = self.loss.as_ref().is_some_and(|it| it.is_lasting);
        match (&self.measure, amount) {
            (_, Amount::Unknown) => self.loss.clone(),
            (_, Amount::Count(left)) if was_lasting => self.loss.clone().filter(|_| left != had),
            (_, Amount::Names(left)) => self.of_names(&left),
            // The database's own loss says it all.
            (Measure::JobsInDatabase(_), _) => None,
            (Measure::Skills | Measure::JobsInFile(_), _) => self.of_names(&BTreeMap::new()),
            (_, Amount::Damaged(how)) => loss(format!("{name} is damaged ({how})"), was_lasting),
            (Measure::Conversations(_), Amount::Missing) => loss(
                format!("history has vanished: {name} is gone, with its {had} messages"),
                false,
            ),
            (Measure::Conversations(_), Amount::Count(left)) => {
                let text = format!(
                    "history has vanished: {name} has {left} of the {had} messages that it had"
                );
                loss(text, false).filter(|_| had >= FEWEST && left < had.div_ceil(2))
            }
            (Measure::Memories, Amount::Missing) => {
                loss(format!("memories have vanished: {name} is gone"), true)
            }
            (Measure::Memories, Amount::Count(left)) => {
                let text =
                    format!("memories have vanished: {name} was cut from {had} bytes to {left}");
                loss(text, had >= FEWEST_BYTES_TO_LAST)
                    .filter(|_| left == 0 || had >= FEWEST_BYTES_TO_SHRINK && left < had / 5)
            }
            (Measure::File, Amount::Missing) => loss(format!("{name} has vanished"), false),
            (Measure::File, Amount::Count(left)) => {
                loss(format!("the content of {name} has vanished"), false).filter(|_| left == 0)
            }
            (_, Amount::Missing) => loss(format!("the database {name} is gone"), was_lasting),
            (_, Amount::Count(left)) => {
                let text = format!("the database {name} was cut from {had} rows to {left}");
                loss(text, true).filter(|_| {
                    had >= FEWEST && left == 0 || had >= FEWEST_TO_SHRINK && left < had / 5
                })
            }
        }
    }

    fn of_names(&self, left: &BTreeMap<String, String>) -> Option<Loss> {
        let gone = self.names.iter().filter(|(id, _)| !left.contains_key(*id));
        let (gone, had): (Names, _) = (gone.map(|(_, name)| name).collect(), self.names.len());
        let is_skills = self.measure == Measure::Skills;
        let is_most = gone.count * 2 > had && (gone.count > 1 || is_skills);
        let (what, name) = (if is_skills { "skills" } else { "jobs" }, one_line(&self.path, 200));
        let text =
            format!("{what} have vanished: {name} has lost {} of {had} ({gone})", gone.count);
        (is_most || gone.count >= MANY).then_some(Loss { text, is_lasting: false })
    }
}

fn matches(patterns: &[String], name: &str) -> bool {
    Patterns::new(patterns).is_ok_and(|it| it.matches(name))
}

/// Sets the loss of each that has one now, and clears that of the others.
pub(super) fn assess(home: &Path, holdings: &mut [Holding]) {
    let is_new = |it: &Holding| it.loss.is_none() && it.look(home).is_some();
    if holdings.iter().any(is_new) {
        std::thread::sleep(SECOND_LOOK_AFTER);
    } else if holdings.iter().all(|it| it.loss.is_none()) && home.exists() {
        return;
    }
    let parts = holdings.iter_mut().filter(|it| !it.is_home() && it.count > 0);
    let (all, lost) = parts.fold((0, 0), |(all, lost), it| {
        it.loss = it.look(home);
        // A new install writes such files anew, so they do not show that the home is the old one.
        let weight = usize::from(it.measure != Measure::File);
        (all + weight, lost + weight * usize::from(it.loss.is_some()))
    });
    for holding in holdings {
        let Measure::Home(config) = &holding.measure else { continue };
        // A gateway that still runs, or a new install, soon makes a folder of that name again.
        let is_gone = home.try_exists().is_ok_and(|exists| !exists)
            || lost * 2 > all && (holding.loss.is_some() || !below(home, config).exists());
        let text = format!("its home is gone: all that was in {} has vanished", home.display());
        holding.loss = is_gone.then_some(Loss { text, is_lasting: false });
    }
}

/// What there is now. `databases` are the copies that a snapshot has just made. Whatever of `before` is lost,
/// or cannot be counted, stays as it was.
pub(super) fn count(
    home: &Path,
    contents: &Contents,
    databases: &[Entry],
    before: Vec<Holding>,
) -> Vec<Holding> {
    let whole = ("".into(), Measure::Home(contents.config.clone()));
    let watched = [&whole].into_iter().chain(&contents.watched);
    let watched =
        watched.filter_map(|(path, it)| Holding::new(path, it.clone(), 0).recounted(home));
    let copied = databases.iter().filter_map(|entry| {
        let tally = entry.tally.as_ref()?;
        let holding = match tally.history {
            Some(history) => {
                Holding::of_history(&entry.path, contents, tally.lasting, history.last_message)
            }
            // Only the file of a queue can be lost.
            None if matches(&contents.queues, &entry.path) => {
                Holding::new(&entry.path, Measure::Rows, tally.rows.min(1))
            }
            None => Holding::new(&entry.path, Measure::Rows, tally.rows),
        };
        Some(Holding {
            stamp: entry.stamp,
            is_core: matches(&contents.core, &entry.path),
            ..holding
        })
    });
    let mut copied: Vec<_> = copied.collect();
    copied.sort_by_key(|it| it.measure == Measure::Rows);
    let mut now: Vec<_> = watched.chain(copied.into_iter().take(MOST_DATABASES)).collect();
    for mut old in before {
        let copy = databases.iter().find(|it| it.path == old.path).map(|it| it.tally.as_deref());
        // The live database may have been too busy or too large to be counted.
        if let (Some(Some(copy)), Measure::Rows | Measure::Conversations(_), None) =
            (copy, &old.measure, &old.loss)
        {
            old.loss =
                old.loss_with(Amount::Count(copy.history.map_or(copy.rows, |it| it.messages)));
        }
        let is_uncounted = matches!(copy, Some(None))
            || now.iter().all(|it| !it.is_same_thing(&old))
                && matches!(amount(&below(home, &old.path), &old.measure, None), Amount::Unknown);
        if old.loss.is_some() || is_uncounted {
            now.retain(|it| !it.is_same_thing(&old));
            now.push(old);
        }
    }
    now
}

/// Replies with those that are lost. One whose loss another's tells of is left out.
#[derive(Serialize, Deserialize)]
pub(crate) struct Watch {
    pub home: PathBuf,
    pub holdings: Vec<Holding>,
}

impl Job for Watch {
    type Reply = Vec<Holding>;

    fn run(mut self) -> Result<Vec<Holding>> {
        assess(&self.home, &mut self.holdings);
        self.holdings.retain(|it| it.loss.is_some());
        let is_told = |it: &Holding| {
            self.holdings
                .iter()
                .any(|other| other.path != it.path && is_within(&it.path, &other.path))
        };
        Ok(self.holdings.iter().filter(|it| !is_told(it)).cloned().collect())
    }
}

/// Counts anew what a restore has put back, since going back in time is no loss.
#[derive(Serialize, Deserialize)]
pub(crate) struct Recount {
    pub home: PathBuf,
    pub holdings: Vec<Holding>,
    /// The keys of those to count. With none, it is all of them.
    pub keys: Option<Vec<String>>,
}

impl Job for Recount {
    type Reply = Vec<Holding>;

    fn run(self) -> Result<Vec<Holding>> {
        let is_restored =
            |it: &Holding| self.keys.as_ref().is_none_or(|keys| keys.contains(&it.key()));
        let anew = |it: Holding| if is_restored(&it) { it.recounted(&self.home) } else { Some(it) };
        Ok(self.holdings.iter().cloned().filter_map(anew).collect())
    }
}
