//! The settings for the snapshots of an agent's data.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::settings::{Argv, Fields, OneOrMore, Size};

const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);

#[derive(Clone, Debug)]
pub(crate) struct SnapshotSettings {
    /// With zero, a snapshot is made only by `prober backup`.
    pub every: Duration,
    /// The operator has not set `every`, so it grows with the cost of a snapshot.
    pub is_paced: bool,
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
            every: HOUR,
            is_paced: true,
            max_age: HOUR + DAY,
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
        let chosen = fields.optional("backup_every")?;
        let every = chosen.unwrap_or(fields.default_of("backup_every", HOUR));
        let max_size = fields.or("backup_max_size", Size(usual.max_bytes as f64))?;
        let settings = Self {
            every,
            is_paced: chosen.is_none(),
            max_age: fields.positive("backup_max_age")?.unwrap_or(every.saturating_add(DAY)),
            folder: fields.optional("backup_dir")?,
            include: patterns(fields, "include")?,
            exclude: patterns(fields, "exclude")?,
            retention: Retention {
                daily: fields.or("keep_daily", usual.daily)?,
                weekly: fields.or("keep_weekly", usual.weekly)?,
                max_bytes: max_size.0 as u64,
            },
            after: fields.optional("after_backup_command")?,
        };
        if settings.max_age <= every {
            return Err(fields.error("`backup_max_age` must be longer than `backup_every`"));
        }
        Ok(settings)
    }

    /// The time between two snapshots that each take `cost` of a core. By default they take 1% of it at most.
    pub(crate) fn interval(&self, cost: Duration) -> Duration {
        if self.is_paced { self.every.max(cost.saturating_mul(100)) } else { self.every }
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
