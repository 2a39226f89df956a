//! How long an outage is said to have lasted, and what the record keeps.

use std::time::Duration;

use readiness_api::EpisodeKind;

use super::{Priority, SpanKind, TargetState, Thresholds, play};

const TWO_RUNS: &str = "up a x2\n";

super::scenarios! {
    with_no_evidence_an_outage_may_have_begun_at_the_last_probe: format!("{TWO_RUNS}
        dead a
        dead a x2 +1 => prepare; restart
        up b x3 +1   => Event was dead, was restarted, and is back online after up to 63 s");
    a_heartbeat_narrows_that: format!("{TWO_RUNS}
        dead a beat=20
        dead a x2 +1 => prepare; restart
        up b x3 +1   => Event was dead, was restarted, and is back online after up to 23 s");
    a_witness_makes_it_exact: format!("{TWO_RUNS}
        dead a fell=56
        dead a x2 +1 => prepare; restart
        up b x3 +1   => Event was dead, was restarted, and is back online after 59 s");
    and_knows_when_it_ended: format!("{TWO_RUNS}
        dead a unrestartable fell=10
        dead a unrestartable x2 => Opened
        up b rose=50            => Resolved is back online after 2 min");
    a_target_that_was_never_seen_up_has_been_down_for_at_least_what_was_seen: "
        dead a x3 +5 => prepare; restart
        up b x3 +1   => Event was dead, was restarted, and is back online after at least 10 s";
    and_is_believed_for_a_time_that_the_prober_was_away: format!("{TWO_RUNS}
        dead a unrestartable fell=30
        dead a unrestartable x2 +5 => Opened
        up b +600 rose=590         => Resolved is back online after 50 s");
    a_start_is_not_called_a_restart: "
        stopped a x3  => Event was stopped on purpose
        stopped a ask => prepare; restart
        up b x2       => Event was started on request";
}

fn played(table: &str) -> TargetState {
    let mut state = TargetState::default();
    play(&mut state, &Thresholds::default(), table);
    state
}

fn seconds(state: &TargetState) -> [u64; 5] {
    use SpanKind::{Degraded, Down, Stopped, Unwatched, Up};
    let totals = state.record.spans.within(Duration::MAX);
    [Up, Degraded, Down, Stopped, Unwatched].map(|kind| totals.of(kind).as_secs())
}

#[test]
fn time_that_nobody_watched_is_neither_up_nor_down() {
    let state = played(
        "up a x4
         dead a unrestartable fell=30
         dead a unrestartable x2 +5 => Opened
         up b +600                  => Resolved is back online after at least 40 s
         up b suspend=7200",
    );
    assert_eq!(seconds(&state), [270, 0, 40, 0, 7800]);
    let episodes = state.record.unlogged.episodes.iter().map(|it| (it.kind, it.seconds));
    assert_eq!(episodes.collect::<Vec<_>>(), [600, 7200].map(|it| (EpisodeKind::Unwatched, it)));
}

#[test]
fn a_slow_cron_is_learnt() {
    assert_eq!(seconds(&played("up a x12 +300")), [3000, 0, 0, 0, 300]);
}

#[test]
fn faults_and_stops_stay_in_the_record() {
    let state = played(
        "up a
         up a config  => Opened
         up a config
         up a x6      => Resolved
         stopped a x3 => Event
         up b",
    );
    let episodes = state.record.unlogged.episodes.iter().map(|it| (&*it.summary, it.seconds));
    assert_eq!(episodes.collect::<Vec<_>>(), [("config", 120), ("stopped", 180)]);
    assert_eq!(seconds(&state), [360, 120, 0, 240, 0]);
    assert_eq!(state.record.spans.within(Duration::MAX).uptime_percent(), Some(100.0));
}

#[test]
fn good_news_goes_where_the_bad_news_went_and_wakes_nobody() {
    let mut state = played("dead a unrestartable x3 => Opened");
    let (now, facts) = (
        state.last_step.clone().unwrap(),
        super::Facts::new(readiness_api::ProcessState::Alive, "up"),
    );
    super::step(
        &mut state,
        super::Event::Observed(&facts, &Default::default()),
        &now,
        &Thresholds::default(),
    );
    let [news] = &state.unsent[..] else { panic!("{:?}", state.unsent) };
    assert_eq!((news.priority, news.topic.follows), (Priority::Normal, Some(Priority::Urgent)));
}
