//! OpenClaw's gateway: its lock, its stores, its probe routes and its config.

mod api;
mod boots;
mod config;
mod document;
mod finder;
mod jobs;
mod lock;
mod stores;
mod work;

use jiff::Timestamp;
use rusqlite::Row;

pub use self::boots::{Boot, History, Outcome, Update};
pub use self::config::Config;
pub use self::stores::agent_databases;
use crate::home::user_dir;
use crate::kind::Definition;
use crate::probe::resources::ResourcesProbe;
use crate::sampler::Listed;

/// The database that all the agents of a home share.
pub const SHARED_DATABASE: &str = "state/openclaw.sqlite";
/// OpenClaw's commands note each start, stop and restart here.
pub const COMMAND_LOG: &str = "logs/gateway-restart.log";
/// The port of a gateway that is given none.
pub const DEFAULT_PORT: u16 = 18789;
const CONFIG: &str = "openclaw.json";

pub(crate) const DEFINITION: Definition = Definition {
    name: "openclaw",
    title: "OpenClaw",
    platform: "openclaw",
    home_variable: "OPENCLAW_STATE_DIR",
    usual_home: || user_dir().join(".openclaw"),
    config_file: CONFIG,
    marks: &[CONFIG, SHARED_DATABASE],
    finder: |home| Box::new(finder::ProcessFinder::new(home)),
    api: || Box::<api::OpenClawApi>::default(),
    checks: &[
        Listed::of::<stores::StoresProbe>(),
        // It comes after the stores, since a config can turn off what they report on.
        Listed::of::<config::ConfigProbe>(),
        Listed::of::<ResourcesProbe>(),
    ],
    newest_tested: "2026.9.6",
};

/// A time that JavaScript wrote, in milliseconds since 1970.
fn time_in(row: &Row<'_>, column: usize) -> Option<Timestamp> {
    Timestamp::from_millisecond(row.get::<_, f64>(column).ok()? as i64).ok()
}

/// What `each` makes of the rows of a query. `None` if the query does not fit this version's tables.
fn rows<T>(
    session: &crate::probe::database::session::Session,
    sql: &str,
    parameters: impl rusqlite::Params,
    each: impl Fn(&Row<'_>) -> Option<T>,
) -> Option<Vec<T>> {
    let mut query = session.connection().prepare(sql).ok()?;
    let found = query.query_map(parameters, |row| Ok(each(row))).ok()?;
    found.filter_map(Result::transpose).collect::<Result<_, _>>().ok()
}
