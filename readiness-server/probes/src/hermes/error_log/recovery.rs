//! Evidence that a fault in the error log is over. The passing of time is none.

use jiff::Timestamp;

use crate::cached::Freshness;
use crate::clock;
use crate::files::Stamp;
use crate::log_line::Tail;
use crate::probe::Setup;
use crate::probe::database::session::{Session, SessionError};

/// Each looks at no more than the last thousand rows.
const LAST_WRITE: &str = "SELECT timestamp FROM messages ORDER BY id DESC LIMIT 1";
const LAST_ANSWER: &str = "SELECT timestamp FROM messages
    WHERE id > (SELECT max(id) - 1000 FROM messages) AND role = 'assistant' AND finish_reason IS NOT NULL
    ORDER BY id DESC LIMIT 1";
const AGENT_LOG: &str = "logs/agent.log";

#[derive(Default)]
pub(super) struct Recovery {
    /// When the model last answered.
    pub(super) answered: Option<Timestamp>,
    /// When a message was last saved.
    pub(super) saved: Option<Timestamp>,
    freshness: Freshness<[Option<Stamp>; 2]>,
}

impl Recovery {
    pub(super) fn update(&mut self, setup: &Setup) {
        let [database, log] = ["state.db", AGENT_LOG].map(|name| setup.home.join(name));
        // Every turn writes to the log.
        if !self.freshness.is_due([Stamp::at(&database), Stamp::at(&log)]) {
            return;
        }
        let read = |session: &Session| {
            let time = |sql| session.connection().query_row(sql, [], |row| row.get(0)).ok();
            Ok::<_, SessionError>(
                [LAST_ANSWER, LAST_WRITE].map(|sql| time(sql).and_then(clock::from_epoch)),
            )
        };
        let found =
            Session::run(&database, &setup.options, std::time::Duration::from_millis(500), read);
        let [answered, saved] = found.unwrap_or_default();
        // A canary deletes its session, and so leaves only this.
        let logged = Tail::read(&log, |line| {
            line.message.starts_with("Turn ended: reason=text_response").then_some(())
        });
        let logged = logged.ok().and_then(|log| log.entries.last().map(|(at, ())| *at));
        self.answered = self.answered.max(answered).max(logged);
        self.saved = self.saved.max(saved);
    }
}
