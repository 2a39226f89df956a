use std::time::Duration;

use jiff::Timestamp;
use readiness_api::Detail;
use readiness_tests::{Fault, Home, Sandbox, wait_for};
use serde_json::json;

use super::{Watch, edit, expect_look, faults, look_with, options};

const DAY: Duration = Duration::from_secs(86_400);
const BEAT: &str = "state/gateway.heartbeat";

/// A gateway whose signs of life the test writes.
fn start_quiet_gateway(home: &Home) {
    home.start_gateway();
    wait_for("the first signs of life", || {
        [BEAT, "cron/ticker_heartbeat", "cron/ticker_last_success"]
            .iter()
            .all(|it| home.join(it).exists())
    });
    home.set_faults(&[Fault::NoHeartbeat, Fault::NoTicker]);
}

fn beat(home: &Home, wall_age: Duration, monotonic_age: Duration) {
    let now =
        Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::Monotonic)).unwrap();
    edit(home, BEAT, |beat| {
        beat["updated_at"] = json!(Timestamp::now() - wall_age);
        beat["monotonic"] = json!(now.checked_sub(monotonic_age).map(|at| at.as_secs_f64()));
    });
}

fn tick(home: &Home, file: &str, age: Duration) {
    home.write(&format!("cron/{file}"), (Timestamp::now() - age).as_second().to_string());
}

#[test]
fn a_stale_heartbeat_is_a_hang_and_a_stepped_clock_or_an_idle_day_is_not() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    start_quiet_gateway(home);
    let watch = Watch::start(home);
    beat(home, DAY, DAY);
    assert!(!watch.expect(&[("process", Detail::HeartbeatStale)]).is_live());
    expect_look(home, &[("process", Detail::HeartbeatStale)]);

    beat(home, DAY, Duration::ZERO);
    edit(home, "gateway_state.json", |state| state["updated_at"] = json!(Timestamp::now() - DAY));
    watch.expect_steadily(&[]);
    expect_look(home, &[]);
}

#[test]
fn a_heartbeat_from_the_future_still_goes_stale() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    start_quiet_gateway(home);
    edit(home, BEAT, |beat| beat["updated_at"] = json!(Timestamp::now() + DAY));
    let watch = Watch::with(home, |it| it.heartbeat_stale_after = Duration::from_millis(300));
    watch.expect(&[("process", Detail::HeartbeatStale)]);
}

#[test]
fn a_full_disk_or_an_api_that_answers_excuses_the_heartbeat() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    start_quiet_gateway(home);
    beat(home, DAY, DAY);
    tick(home, "ticker_heartbeat", DAY);
    let full = Watch::with(home, |it| it.disk_floor_bytes = u64::MAX)
        .expect_steadily(&[("disk", Detail::DiskFull)]);
    assert!(full.is_live() && !full.is_ready());

    let with_api = sandbox.add_home("with-api");
    start_quiet_gateway(with_api.enable_api());
    beat(&with_api, DAY, DAY);
    expect_look(&with_api, &[]);
}

#[test]
fn a_scheduler_that_stalls_or_keeps_failing_is_named() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    start_quiet_gateway(home);
    let watch = Watch::start(home);
    for (file, detail) in [
        ("ticker_heartbeat", Detail::SchedulerStalled),
        ("ticker_last_success", Detail::SchedulerFailing),
    ] {
        tick(home, file, DAY);
        assert!(watch.expect(&[("scheduler", detail)]).is_ready());
        tick(home, file, Duration::ZERO);
        watch.expect(&[]);
    }
}

#[test]
fn log_lines_count_by_kind_in_any_time_zone_and_stand_until_work_succeeds_or_the_gateway_restarts()
{
    for hours_ahead in [-8, 0, 9] {
        let sandbox = Sandbox::new();
        let home = sandbox.home();
        let gateway = home.start_gateway();
        let log = |age: Duration, entry: &str| {
            let zone = jiff::tz::TimeZone::fixed(jiff::tz::offset(hours_ahead));
            let at = zone.to_datetime(Timestamp::now() - age).strftime("%F %T,%3f");
            home.append("logs/errors.log", &format!("{at} {entry}\r\n"));
        };
        let watch = Watch::start(home);
        let refusal =
            "ERROR [s] agent.conversation_loop: Non-retryable client error: Error code: 402";
        log(DAY, refusal);
        log(Duration::ZERO, "ERROR aiohttp.server: it broke\nTraceback (most recent call last):");
        log(Duration::ZERO, refusal);
        let counts = watch
            .expect(&[("error_log", Detail::ProviderErrors)])
            .readiness
            .checks
            .error_log
            .clone()
            .unwrap();
        assert_eq!(
            (counts.errors, counts.provider, counts.lost_writes),
            (Some(2), Some(1), Some(0))
        );

        std::fs::rename(home.join("logs/errors.log"), home.join("logs/errors.log.1")).unwrap();
        log(Duration::ZERO, "WARNING run_agent: Session DB append_message failed: readonly");
        let report = watch.expect_steadily(&[("error_log", Detail::LostWrites)]);
        assert_eq!(report.readiness.checks.error_log.as_ref().unwrap().provider, Some(1));

        let mut brief = options();
        brief.error_window = Duration::from_millis(100);
        let counted = || look_with(home, &brief).readiness.checks.error_log.unwrap().lost_writes;
        wait_for("the lines to age", || counted() == Some(0));
        assert_eq!(faults(&look_with(home, &brief)), [("error_log", Detail::LostWrites)]);
        let add = |role: &str| {
            let row = format!("VALUES ('{role}', 'stop', unixepoch('subsec'))");
            let sql = format!("INSERT INTO messages (role, finish_reason, timestamp) {row}");
            super::damage::hold(&sandbox, home, &sql).kill();
        };
        add("user");
        wait_for("the write to count", || {
            faults(&look_with(home, &brief)) == [("error_log", Detail::ProviderErrors)]
        });
        add("assistant");
        wait_for("the answer to count", || faults(&look_with(home, &brief)).is_empty());
        gateway.kill();
        home.start_gateway();
        watch.expect(&[]);
    }
}
