//! The transcripts of deleted sessions. That of a job which runs once is deleted as soon as it ends.

use std::io::{BufRead, BufReader, Read as _};
use std::time::Instant;

use super::message::Event;
use super::{MAX_EVENT_BYTES, Owner, take};
use crate::openclaw::records::{Read, row, rows};
use crate::probe::database::session::Session;
use crate::usage::digest;
use crate::usage::meter::Reading;

const TABLE: &str = "session_transcript_archives";
/// The time lies behind the blob in a row, and so is dear to read. It is asked only of rows that are new.
const NEWEST: &str =
    "SELECT rowid, session_id, generation, session_key FROM session_transcript_archives
    WHERE rowid < ?1 ORDER BY rowid DESC LIMIT 1";
const IS_RECENT: &str =
    "SELECT 1 FROM session_transcript_archives WHERE rowid = ?1 AND created_at >= ?2";
/// A session that is larger has lasted long enough to be read while it was there.
const CONTENT: &str = "SELECT encoding = 'zstd', archive_blob FROM session_transcript_archives
    WHERE rowid = ?1 AND length(archive_blob) <= 4000000";
const MAX_ARCHIVES: usize = 3000;
const MAX_UNPACKED_BYTES: u64 = 8 * MAX_EVENT_BYTES;

pub(super) fn read(
    agent: &str,
    session: &Session,
    reading: &mut Reading,
    deadline: Instant,
) -> Read<()> {
    let (mut unread, mut below) = (Vec::new(), i64::MAX);
    while unread.len() < MAX_ARCHIVES
        && let Some(found) = row(session, TABLE, NEWEST, [below], |row| row.try_into())?
    {
        let (id, session_id, generation, key): (i64, String, String, String) = found;
        let name = digest(&[&session_id, &generation]);
        let floor = reading.place.calls.floor;
        if reading.place.last_archive == Some(name)
            || row(session, TABLE, IS_RECENT, (id, floor), |_| Ok(()))?.is_none()
        {
            break;
        }
        unread.push((id, name, Owner::new(agent, session_id, &key, None)));
        below = id;
    }
    for (id, name, owner) in unread.into_iter().rev() {
        rows(session, TABLE, CONTENT, [id], |row| {
            if count(row.get(0)?, row.get_ref(1)?.as_bytes()?, &owner, agent, reading).is_none() {
                reading.place.misread_at = Some(reading.now);
            }
            Ok(())
        })?;
        reading.place.last_archive = Some(name);
        reading.has_more = Instant::now() >= deadline;
        if reading.has_more {
            break;
        }
    }
    Ok(())
}

/// Takes in the lines of one archive. `None` if it has another form.
fn count(
    is_packed: bool,
    blob: &[u8],
    owner: &Owner,
    agent: &str,
    reading: &mut Reading,
) -> Option<()> {
    let text: Box<dyn BufRead> = match is_packed {
        true => Box::new(BufReader::new(zstd::Decoder::with_buffer(blob).ok()?)),
        false => Box::new(blob),
    };
    let mut text = text.take(MAX_UNPACKED_BYTES);
    let mut line = String::new();
    while text.read_line(&mut line).ok()? > 0 && text.limit() > 0 {
        if !line.trim().is_empty()
            && let Some(message) = Event::parse(&line)?.message
        {
            take(&message, message.timestamp.unwrap_or(0.0) as i64, owner, agent, reading);
        }
        line.clear();
    }
    Some(())
}
