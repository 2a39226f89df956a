//! Trades the code of a sign-in link for a token, once. A browser keeps the link in its history, where it is of no use.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use readiness_probes::token::{self, LINK_LIFE};
use secrecy::SecretString;

use super::Refusal;

const TOKEN_LIFE: Duration = Duration::from_hours(12);
const SPENT: Refusal = Refusal("the sign-in link has been used, or has expired");

pub(super) struct SignIn {
    /// An earlier run may have taken any code from before this.
    began: Timestamp,
    /// When each code that was taken, and has yet to expire, was made.
    used: Mutex<BTreeSet<Timestamp>>,
}

impl Default for SignIn {
    fn default() -> Self {
        Self { began: Timestamp::now(), used: Mutex::default() }
    }
}

impl SignIn {
    pub(super) fn trade(
        &self,
        secret: &SecretString,
        code: &[u8],
        now: Timestamp,
    ) -> Result<String, Refusal> {
        let made = token::link_made_at(secret, code).ok_or(Refusal::UNKNOWN)?;
        let is_fresh = |made: &Timestamp| now.duration_since(*made).unsigned_abs() < LINK_LIFE;
        let mut used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        used.retain(is_fresh);
        if made < self.began || !is_fresh(&made) || !used.insert(made) {
            return Err(SPENT);
        }
        token::mint(secret, "status page", TOKEN_LIFE).map_err(|_| Refusal::UNKNOWN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_good_once_for_a_short_time_and_in_one_run() {
        let [secret, other] = ["a", "b"].map(|it| SecretString::from(it.repeat(32)));
        let code = |secret| {
            let link = token::sign_in_link(secret, "http://host").unwrap();
            link.split_once('=').unwrap().1.to_owned()
        };
        let sign_in = SignIn::default();
        let trade = |code: &str, now| sign_in.trade(&secret, code.as_bytes(), now).map(drop);
        let (good, now) = (code(&secret), Timestamp::now());
        assert_eq!(trade(&good, now + LINK_LIFE), Err(SPENT));
        assert_eq!([trade(&good, now), trade(&good, now)], [Ok(()), Err(SPENT)]);
        assert_eq!(SignIn::default().trade(&secret, good.as_bytes(), now), Err(SPENT));
        for forged in [code(&other), token::mint(&secret, "me", LINK_LIFE).unwrap(), "x".into()] {
            assert_eq!(trade(&forged, now), Err(Refusal::UNKNOWN));
        }
    }
}
