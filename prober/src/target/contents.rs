//! What a kind of agent says of its home, for snapshots and restores.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A snapshot takes all of a home but what this leaves out. Names and patterns are below the home, and are
/// written with `/`. What lies outside the home is named by its whole path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Contents {
    /// Patterns for the places whose contents are not worth keeping.
    pub derived: Vec<(String, Derived)>,
    /// Patterns for what is taken although it counts as derived.
    pub include: Vec<String>,
    /// The operator's own patterns. One with no `/` is for a name at any depth.
    pub exclude: Vec<String>,
    /// The files and folders that belong to the agent, wherever they lie.
    pub outside: Vec<PathBuf>,
    pub config: String,
    /// The database whose conversations are counted in a list of snapshots.
    pub database: String,
    /// Patterns for the databases that `prober restore --database` is about.
    pub core: Vec<String>,
    /// The files in which the agent records that a core database is damaged. They go aside with that database.
    pub verdicts: Vec<String>,
    /// Patterns for credentials that change with use, so that an older copy no longer works.
    pub logins: Vec<String>,
    /// Patterns for the files that a running agent would write over from its memory.
    pub kept_in_memory: Vec<String>,
    /// What stands between two memories in a file.
    pub between_memories: String,
    /// Patterns for the databases that drain by themselves.
    pub queues: Vec<String>,
    /// What is watched for a loss, beside every database.
    pub watched: Vec<(String, Measure)>,
    pub history: HistoryQueries,
}

/// How the conversations in a database are counted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct HistoryQueries {
    /// Patterns for the databases that have conversations.
    pub databases: Vec<String>,
    /// Gives one row: the numbers of conversations and of messages, the Unix time of the last message, and the
    /// number of messages that the agent is not about to prune by itself.
    pub count: String,
    /// Gives the number of messages up to the Unix time `?1`.
    pub survivors: String,
}

/// Why something need not be kept.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Derived {
    Program,
    Packages,
    Cache,
    Log,
    Runtime,
    Backup,
}

impl Derived {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Derived::Program => "the gateway's own code, or a tool that it downloads",
            Derived::Packages => "installed packages",
            Derived::Cache => "a cache",
            Derived::Log => "a log",
            Derived::Runtime => "of use only to a running process",
            Derived::Backup => "itself a backup",
        }
    }
}

/// How much of something an agent has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Measure {
    /// The home as a whole, which has the config of this name.
    Home(String),
    /// The messages in a database, by [`HistoryQueries::survivors`].
    Conversations(String),
    /// The rows in a database.
    Rows,
    /// The bytes in a file, or in a folder's files.
    Memories,
    /// The bytes in a file that the agent cannot do without.
    File,
    /// The folders that have a `SKILL.md`.
    Skills,
    /// The ids and names that this query gives for a JSON file, whose text is `?1`.
    JobsInFile(String),
    /// The ids and names that this query gives in a database.
    JobsInDatabase(String),
}
