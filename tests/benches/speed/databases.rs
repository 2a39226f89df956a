//! Whether a large or a locked database shows in the time that a request takes.
//!
//! Three gateways each have a sidecar, which is loaded for 9 rounds. The large database is Hermes's own, filled with
//! messages of 16 kB. The locked one is held in SQLite's exclusive locking mode.

use readiness_api::Detail;
use rusqlite::Connection;

use crate::figures::{at_most, section};
use crate::fill;
use crate::load::{Contender, STATIC_TOKEN, race, settled_sidecar};

#[test]
#[ignore = "run tests/bench"]
fn measure() {
    section("databases", |lab| {
        let [empty, large, locked] =
            ["empty", "large", "locked"].map(|name| fill::used_home(lab, name));
        fill::database(&large, 1000);
        // This lock keeps readers out too, so it can be had only before the gateway starts.
        let holder = Connection::open(locked.join("state.db")).unwrap();
        holder.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE").unwrap();

        let cases = [
            ("empty", empty, None),
            ("1 GB", large, None),
            ("locked", locked, Some(Detail::DbLocked.as_str())),
        ];
        let mut contenders = Vec::new();
        for (case, home, detail) in &cases {
            home.start_gateway();
            let sidecar = settled_sidecar(home);
            sidecar.wait_for_report("the database's verdict", |report| {
                report["readiness"]["checks"]["state_db"]["detail"].as_str() == *detail
            });
            for (path, bearer) in [("/health", None), ("/health/detailed", Some(STATIC_TOKEN))] {
                let name = format!("{path}, {case}");
                contenders.push(Contender::new(
                    &name,
                    sidecar.process(),
                    sidecar.url(path),
                    bearer,
                ));
            }
        }
        race(lab, &mut contenders, 9, 1);

        let (empty, others) = contenders.split_at(2);
        for (route, empty) in others.iter().zip(empty.iter().cycle()) {
            let ratio = route.p99_micros.over(&empty.p99_micros).median();
            at_most(
                &format!("{}, p99 over empty", route.name),
                ratio,
                1.0 + empty.p99_micros.noise(),
            );
        }
    });
}
