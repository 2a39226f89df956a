//! The background reviews that follow a long turn. They have no transcript, and the shared database has the sum of the
//! latest one of each workspace, with no price, model or number of calls.

use crate::openclaw::records::{Read, is_new, rows};
use crate::probe::database::session::Session;
use crate::usage::meter::Reading;
use crate::usage::{Amount, Spender, digest};

const TABLE: &str = "config_machine_state";
/// A review that has failed has no usage. The input includes what was cached.
const LATEST: &str =
    "SELECT review.key, review.value ->> 'attemptedAtMs', review.value ->> '$.usage.inputTokens',
    review.value ->> '$.usage.cachedInputTokens', review.value ->> '$.usage.outputTokens'
    FROM config_machine_state, json_each(value_json, '$.lastResult.experienceReviews') review
    WHERE state_key = 'skills.curatorState' AND review.value ->> 'usage' IS NOT NULL LIMIT 1000";

pub(in crate::openclaw) fn read(session: &Session, reading: &mut Reading) -> Read<()> {
    if is_new(session) {
        return Ok(());
    }
    let Reading { place, found, now, .. } = reading;
    let reviews: Vec<(String, f64, f64, f64, f64)> =
        rows(session, TABLE, LATEST, [], |row| row.try_into())?;
    for (workspace, began, input, cached, output) in reviews {
        let began = began as i64;
        if place.calls.is_new(began, digest(&[&workspace])) {
            let amount = Amount::new(1.0, input - cached + output, cached, None);
            found.add(&Spender::new("skill reviews", ""), began, amount, *now);
        }
    }
    place.calls.trim(*now);
    Ok(())
}
