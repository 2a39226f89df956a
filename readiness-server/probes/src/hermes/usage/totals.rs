//! `session_model_usage`, which has a running total for each session, model and task, and no single calls.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rusqlite::{Connection, Row};
use serde_json::json;

use super::millis;
use super::sources::Sources;
use crate::usage::ledger::KEPT;
use crate::usage::marks::{Gain, Mark};
use crate::usage::meter::Reading;
use crate::usage::{Amount, DAY, MINUTE, Spender, digest};

const COLUMNS: &str = "SELECT rowid, session_id, model, task,
    billing_provider || ' ' || billing_base_url || ' ' || billing_mode, first_seen, last_seen, api_call_count,
    input_tokens + output_tokens + cache_write_tokens, cache_read_tokens,
    CASE WHEN actual_cost_usd > 0 THEN actual_cost_usd
        WHEN estimated_cost_usd > 0 OR cost_status IN ('actual', 'estimated', 'included') THEN estimated_cost_usd END
    FROM session_model_usage WHERE last_seen IS NOT NULL AND rowid IN";
/// The rows that are new, that have moved of late, or whose sessions have new messages. Each is found by an index.
const LIKELY: &str = "(SELECT value FROM json_each(?1)
    UNION SELECT rowid FROM session_model_usage WHERE session_id IN (SELECT value FROM json_each(?2))
    UNION SELECT * FROM (SELECT rowid FROM session_model_usage ORDER BY rowid DESC LIMIT ?3))";
/// No index has the time, so this is seldom asked. The limit binds only at a first reading, and then spares the long
/// chats that have moved in the last day.
const MOVED: &str = "(SELECT * FROM (SELECT rowid FROM session_model_usage WHERE last_seen >= ?1 ORDER BY rowid DESC LIMIT 5000)
    UNION SELECT * FROM (SELECT rowid FROM session_model_usage WHERE ?2 > ?1 AND last_seen >= ?2 LIMIT 5000))";
const NEWEST_ROWS: u32 = 16;
const TIMES: &str = "SELECT DISTINCT timestamp FROM messages
    WHERE session_id = ?1 AND timestamp > ?2 AND timestamp <= ?3 ORDER BY timestamp DESC LIMIT ?4";
const MAX_TIMES: u32 = 4000;
/// After this long, a reading dates no more gains by their messages.
const TIME_FOR_DATING: Duration = Duration::from_millis(150);
const EVEN_SHARES: u64 = 200;

pub(super) fn read(
    database: &Connection,
    active: &BTreeSet<String>,
    sources: &mut Sources<'_>,
    reading: &mut Reading,
) -> rusqlite::Result<()> {
    let (now, began) = (reading.now, Instant::now());
    let likely = (
        json!(reading.place.totals.busy_rows(now)).to_string(),
        json!(active).to_string(),
        NEWEST_ROWS,
    );
    let sweep_from = reading.place.totals.sweep_from(now);
    let mut take =
        |row: &Row<'_>| take(database, row, sources, reading, began.elapsed() < TIME_FOR_DATING);
    database
        .prepare(&format!("{COLUMNS} {LIKELY}"))?
        .query_map(likely, &mut take)?
        .try_for_each(|it| it)?;
    if let Some(from) = sweep_from {
        let from = [from.max(now - KEPT), now - DAY].map(|at| at as f64 / 1000.0);
        let mut moved = database.prepare(&format!("{COLUMNS} {MOVED} ORDER BY rowid DESC"))?;
        moved.query_map(from, take)?.try_for_each(|it| it)?;
        reading.place.totals.swept(now);
    }
    Ok(())
}

fn take(
    database: &Connection,
    row: &Row<'_>,
    sources: &mut Sources<'_>,
    reading: &mut Reading,
    has_time: bool,
) -> rusqlite::Result<()> {
    let [session, model, task, route]: [String; 4] =
        [row.get(1)?, row.get(2)?, row.get(3)?, row.get(4)?];
    let at = millis(row.get(6)?);
    let total = Amount::new(row.get(7)?, row.get(8)?, row.get(9)?, row.get(10)?);
    let (id, key) = (row.get(0)?, digest(&[&session, &model, &task, &route]));
    if reading.place.totals.is_counted(key, id, at, total) {
        return Ok(());
    }
    let source = sources.of(database, &session)?;
    let mark = Mark { row: id, at, total, is_of_run: source.is_run };
    let began = row.get::<_, Option<f64>>(5)?.map_or(at, millis);
    let gain = reading.place.totals.gain(key, mark, began);
    let is_at_once = gain.amount.calls <= 1 || at - gain.from <= 2 * MINUTE;
    let (times, parts) = match () {
        () if is_at_once => (vec![at], 1),
        // The calls of a task, such as compression, leave no messages.
        () if has_time && task.is_empty() => by_messages(database, &session, &gain, at)?,
        () => evenly(&gain, at),
    };
    let (spender, mut left) = (Spender::new(&source.label, &model), gain.amount);
    let mut add = |at, amount| {
        if at >= gain.new_from {
            reading.found.add(&spender, at, amount, reading.now);
        }
    };
    for (time, taken) in times.into_iter().zip(1..) {
        let rest = gain.amount.minus(gain.amount.share(taken, parts));
        add(time, left.minus(rest));
        left = rest;
    }
    add(gain.from, left);
    Ok(())
}

/// The times of the latest equal shares of a gain, newest first, and the number of all its shares.
type Shares = (Vec<i64>, u64);

/// A gain that nobody watched was spent when its session was busy.
fn by_messages(
    database: &Connection,
    session: &str,
    gain: &Gain,
    to: i64,
) -> rusqlite::Result<Shares> {
    let span = (session, gain.from as f64 / 1000.0, to as f64 / 1000.0, MAX_TIMES);
    let times = database
        .prepare(TIMES)?
        .query_map(span, |row| row.get(0).map(millis))?
        .collect::<Result<Vec<_>, _>>()?;
    Ok(match times.len() as u64 {
        0 => evenly(gain, to),
        // Each call has a message before it, and one of its own.
        count if count == u64::from(MAX_TIMES) => {
            (times, count.max(gain.amount.calls.saturating_mul(2)))
        }
        count => (times, count),
    })
}

fn evenly(gain: &Gain, to: i64) -> Shares {
    let parts = gain.amount.calls.clamp(1, EVEN_SHARES);
    let step = (to - gain.from) / parts.cast_signed();
    ((0..parts.cast_signed()).map(|back| to - back * step).collect(), parts)
}
