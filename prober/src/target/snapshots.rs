//! What goes into the snapshots of an agent's data, and the settings for them.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::settings::{Argv, Fields, OneOrMore, Size};

const DAY: Duration = Duration::from_hours(24);

/// What a kind of agent counts as its state. Paths are below the home, and written with `/`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Contents {
    /// Patterns for files, and for folders that are taken whole.
    pub include: Vec<String>,
    /// A pattern with no `/` is for a name at any depth.
    pub exclude: Vec<String>,
    /// The database that has the conversations.
    pub database: String,
    /// Other databases, which `prober restore --database` brings back with that one.
    pub companions: Vec<String>,
    /// Gives one row: the numbers of conversations and of messages, the Unix time of the last message, and the
    /// number of messages up to the time `?1`.
    pub history_query: String,
}

#[derive(Clone, Debug)]
pub(crate) struct SnapshotSettings {
    /// With zero, a snapshot is made only by `prober backup`.
    pub every: Duration,
    pub max_age: Duration,
    pub folder: Option<PathBuf>,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub retention: Retention,
    pub after: Option<Argv>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Retention {
    pub daily: u32,
    pub weekly: u32,
    pub max_bytes: u64,
}

impl Default for SnapshotSettings {
    fn default() -> Self {
        Self {
            every: DAY,
            max_age: 2 * DAY,
            folder: None,
            include: Vec::new(),
            exclude: Vec::new(),
            retention: Retention { daily: 7, weekly: 4, max_bytes: 10_000_000_000 },
            after: None,
        }
    }
}

impl SnapshotSettings {
    pub(crate) fn read(fields: &mut Fields) -> Result<Self> {
        let usual = Self::default().retention;
        let every = fields.optional("backup_every")?.unwrap_or(DAY);
        let max_size = fields.optional::<Size>("backup_max_size")?;
        let settings = Self {
            every,
            max_age: fields.positive("backup_max_age")?.unwrap_or(every.saturating_add(DAY)),
            folder: fields.optional("backup_dir")?,
            include: patterns(fields, "include")?,
            exclude: patterns(fields, "exclude")?,
            retention: Retention {
                daily: fields.optional("keep_daily")?.unwrap_or(usual.daily),
                weekly: fields.optional("keep_weekly")?.unwrap_or(usual.weekly),
                max_bytes: max_size.map_or(usual.max_bytes, |it| it.0 as u64),
            },
            after: fields.optional("after_backup_command")?,
        };
        if settings.max_age <= every {
            return Err(fields.error("`backup_max_age` must be longer than `backup_every`"));
        }
        Ok(settings)
    }

    pub(crate) fn is_automatic(&self) -> bool {
        !self.every.is_zero()
    }
}

fn patterns(fields: &mut Fields, name: &'static str) -> Result<Vec<String>> {
    let OneOrMore::<String>(written) = fields.optional(name)?.unwrap_or_default();
    let check = |written: String| {
        let pattern = written.trim().trim_start_matches("./").trim_end_matches('/');
        let is_inside =
            Path::new(pattern).components().all(|it| matches!(it, Component::Normal(_)));
        let fault = match glob::Pattern::new(pattern) {
            _ if !is_inside || pattern.is_empty() || pattern.starts_with('~') => {
                "is no path below the home, such as \"notes\" or \"*.log\""
            }
            Err(error) => &format!("is no valid pattern: {}", error.msg),
            Ok(_) => return Ok(pattern.to_owned()),
        };
        Err(fields.error(format!("`{name}` has {written:?}, which {fault}")))
    };
    written.into_iter().map(check).collect()
}
