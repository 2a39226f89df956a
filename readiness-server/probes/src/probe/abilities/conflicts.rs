//! Tells a second program that polls with a bot's token from the gateway's own earlier process.
//!
//! Telegram answers 409 to a poll that another has displaced. It holds a dead process's poll for about 30 s, so a
//! start may meet one or two such answers.

use std::time::Duration;

use jiff::Timestamp;

use super::clipped;
use crate::sleep::between;

const ENOUGH: u32 = 3;
/// A rival that is let alone for this long after the gateway polls again has gone.
const POLLED_FOR: Duration = Duration::from_secs(30);

/// The latest run of conflicts on one platform.
#[derive(Clone, Debug, Default)]
pub(crate) struct Conflicts {
    count: u32,
    last: Timestamp,
    /// How long after the last one a silence proves nothing.
    doubt: Duration,
    words: String,
}

impl Conflicts {
    /// Two conflicts that are further apart are unrelated. OpenClaw, as a rival, waits up to 12 minutes.
    pub(crate) const MAX_GAP: Duration = Duration::from_mins(15);

    /// Notes a conflict, after which the gateway waits for `pause` before it polls again.
    pub(crate) fn note(&mut self, at: Timestamp, pause: Duration, words: &str) {
        let gap =
            Some(between(self.last, at)).filter(|gap| self.count > 0 && *gap <= Self::MAX_GAP);
        self.count = gap.map_or(1, |_| self.count.saturating_add(1));
        // The rival backs off too, and may double its wait each time.
        let rivals_pause = gap.unwrap_or_default().mul_f32(2.5);
        self.doubt = pause.saturating_add(POLLED_FOR).max(rivals_pause).min(Self::MAX_GAP);
        (self.last, self.words) = (at, clipped(words));
    }

    /// Notes a wait that the gateway has logged apart from its conflict.
    pub(crate) fn note_pause(&mut self, at: Timestamp, pause: Duration) {
        if between(self.last, at) < POLLED_FOR {
            self.doubt = self.doubt.max(pause.saturating_add(POLLED_FOR)).min(Self::MAX_GAP);
        }
    }

    /// A start excuses the conflicts before it, unless they had proved that there is a rival.
    pub(crate) fn note_start(&mut self, at: Timestamp) {
        if self.standing(at).is_none() {
            self.count = 0;
        }
    }

    /// The platform's words, while there is a rival.
    pub(crate) fn standing(&self, now: Timestamp) -> Option<&str> {
        (self.count >= ENOUGH && between(self.last, now) < self.doubt).then_some(&self.words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_conflicts_that_go_on_are_a_rival() {
        // A negative time is that of a start.
        for (times, now, expected) in [
            (&[1, 21][..], 22, false),
            (&[1, 21, 51], 52, true),
            (&[1, 21, 51], 125, true),
            (&[1, 21, 51], 127, false),
            (&[1, -100, 101, -200, 201], 202, false),
            (&[1, 21, 51, -60, 61], 62, true),
            (&[1, 601, 1201], 1900, true),
            (&[1, 1001, 2001], 2002, false),
        ] {
            let at = |second: i64| Timestamp::from_second(second.abs()).unwrap();
            let mut conflicts = Conflicts::default();
            for &time in times {
                match time {
                    ..0 => conflicts.note_start(at(time)),
                    _ => conflicts.note(at(time), Duration::from_secs(20), "409"),
                }
            }
            assert_eq!(conflicts.standing(at(now)).is_some(), expected, "{times:?} {now}");
        }
    }
}
