//! What OpenClaw has recorded of its config: where it is, and whether it was taken.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::lock::{Lock, Role};
use super::records::{Read, is_new, row, time};
use super::{CONFIG, SHARED_DATABASE};
use crate::Home;
use crate::probe::Finding;
use crate::probe::database::session::Session;

/// A command that is run without `OPENCLAW_CONFIG_PATH` can add an entry for another file, but not a snapshot.
const PATH: &str = "SELECT coalesce(
    (SELECT payload_json ->> 'configPath' FROM diagnostic_events WHERE scope = 'config-snapshot'),
    (SELECT config_path FROM config_health_entries ORDER BY updated_at_ms DESC LIMIT 1))";
const ACCEPTED: &str = "SELECT last_known_good_json ->> 'hash', updated_at_ms,
    last_known_good_json ->> 'gatewayMode' IS 'local' FROM config_health_entries
    WHERE config_path = ? AND last_known_good_json IS NOT NULL";
/// Only an edit that OpenClaw did not make itself has a verdict.
const LAST_EDIT: &str = "SELECT payload_json ->> 'nextHash', created_at,
    coalesce(payload_json ->> 'valid', CASE WHEN payload_json ->> 'event' IS NOT 'config.external' THEN 1 END),
    (SELECT group_concat(value, '; ') FROM json_each(payload_json, '$.issues'))
    FROM diagnostic_events WHERE scope = 'config-audit'
    AND coalesce(payload_json ->> 'configPath' = ?, 1) ORDER BY sequence DESC LIMIT 1";
/// A running gateway takes a config that has lost `gateway.mode`, and notes the loss. No new one would start with
/// it, so the note holds until one has, which was then run with `--allow-unconfigured`.
const MODE_LOST: &str = "SELECT 1 FROM (SELECT payload_json, created_at FROM diagnostic_events
        WHERE scope = 'config-audit' ORDER BY sequence DESC LIMIT 200)
    WHERE instr(payload_json, 'gateway-mode-missing-vs-last-good') AND NOT EXISTS (
        SELECT 1 FROM gateway_boot_lifecycle WHERE outcome IS NOT 'startup_failed'
        GROUP BY pid HAVING min(started_at_ms) > created_at) LIMIT 1";

/// The config that the home's gateway uses, or last used. `OPENCLAW_CONFIG_PATH` can put it anywhere, under any
/// name. It need not exist.
pub fn config_path(home: &Home) -> PathBuf {
    Records::read(home).path
}

#[derive(Default)]
pub(super) struct Records {
    /// Where the config is, as seen from here.
    pub(super) path: PathBuf,
    /// Where it is for OpenClaw, which may be in a container.
    pub(super) recorded_path: Option<String>,
    /// The digest of the last that it took, and when it did.
    pub(super) accepted: Option<(String, Timestamp)>,
    /// The same for the last edit, if it refused that.
    pub(super) refused: Option<(String, Timestamp)>,
    /// Why it refused that edit, in its own words.
    pub(super) objections: Option<String>,
    /// Whether it has been run with `gateway.mode` set to `local`. If not, it is run with `--allow-unconfigured`.
    pub(super) needs_local_mode: bool,
    /// Why the database's part of this is incomplete.
    pub(super) fault: Option<Finding>,
}

impl Records {
    pub(super) fn read(home: &Home) -> Self {
        let lock = Lock::read(home).ok().flatten().filter(|lock| lock.role == Role::Gateway);
        let (recorded_path, recorded_home) =
            lock.map(|it| (it.config_path, it.home)).unwrap_or_default();
        let mut records = Self { recorded_path, ..Self::default() };
        // `state_db` tells of a database that cannot be opened.
        let read =
            Session::look(&home.join(SHARED_DATABASE), |session| records.add_verdicts(session));
        records.fault = read.ok().and_then(Result::err);
        records.path = match &records.recorded_path {
            Some(recorded) => locate(home, recorded.as_ref(), recorded_home.as_deref()),
            None => home.join(CONFIG),
        };
        records
    }

    fn add_verdicts(&mut self, session: &Session) -> Read<()> {
        if is_new(session) {
            return Ok(());
        }
        let (entries, events) = ("config_health_entries", "diagnostic_events");
        let last_path =
            row(session, "diagnostic_events or config_health_entries", PATH, [], |row| row.get(0))?
                .flatten();
        self.recorded_path = self.recorded_path.take().or(last_path);
        let path = [&self.recorded_path];
        let accepted = row(session, entries, ACCEPTED, path, |row| {
            Ok((Some((row.get(0)?, time(row, 1)?)), row.get(2)?))
        })?;
        (self.accepted, self.needs_local_mode) = accepted.unwrap_or_default();
        let edit = row(session, events, LAST_EDIT, path, |row| {
            let (digest, is_valid): (Option<String>, bool) = (row.get(0)?, row.get(2)?);
            Ok((digest.zip(Some(time(row, 1)?)).filter(|_| !is_valid), row.get(3)?))
        })?;
        (self.refused, self.objections) = edit.unwrap_or_default();
        self.needs_local_mode |= row(session, events, MODE_LOST, [], |_| Ok(()))?.is_some();
        Ok(())
    }
}

/// A home that is mounted in a container, or was copied here, has records with the paths of another place.
fn locate(home: &Home, recorded: &Path, recorded_home: Option<&Path>) -> PathBuf {
    if let Some(recorded_home) = recorded_home {
        return recorded
            .strip_prefix(recorded_home)
            .map_or(recorded.into(), |name| home.join(name));
    }
    // Only a lock names the home, and a gateway that has stopped leaves none.
    let (usual, folder) = (home.join(CONFIG), recorded.parent().unwrap_or(recorded));
    let was_in_a_home = recorded.ends_with(CONFIG)
        && (folder.join(SHARED_DATABASE).exists() || (!recorded.exists() && usual.exists()));
    if was_in_a_home { usual } else { recorded.into() }
}
