//! Each story is a list of `MINUTE CHAT EVENT`, judged at a later minute with the default limits.

use readiness_api::Detail;

use super::super::replies::ReplyState;
use super::*;

/// The detail, and the counts of waiting, stuck, answered and failed turns.
type Verdict = (Option<Detail>, [u64; 4]);

const STUCK: Option<Detail> = Some(Detail::TurnStuck);
const FAILING: Option<Detail> = Some(Detail::TurnsFailing);

fn minute(number: f64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + (number * 60.0) as i64).unwrap()
}

/// With `logged`, the gateway's log has been kept from the start.
fn check(story: &str, at: f64, in_hand: u64, logged: bool) -> TurnsCheck {
    let (mut messages, mut replies, mut failed_calls) = (Vec::new(), Vec::new(), Vec::new());
    let mut log = vec![(minute(-1.0), Entry::Other)];
    for event in story.split(',') {
        let [time, chat, event] = event.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("{event}")
        };
        let (at, chat) = (minute(time.parse().unwrap()), Id::of(chat));
        let conversation = chat;
        let mut say =
            |kind| messages.push(Message { conversation, chat, kind, dated: at, written: at });
        match event {
            "asks" => say(MessageKind::Question),
            "calls" => say(MessageKind::ToolCalls { count: 1, asks_person: false }),
            "clarifies" => say(MessageKind::ToolCalls { count: 1, asks_person: true }),
            "result" => say(MessageKind::ToolResult),
            "subagent" => say(MessageKind::Progress),
            "answers" => say(MessageKind::Answer),
            "fails" => say(MessageKind::Failure),
            "closes" => say(MessageKind::Unproved { is_plain: false }),
            "shuts-down" => {}
            "refused" => failed_calls.push(at),
            "reply" => replies.push(Reply {
                conversation,
                platform: chat,
                chat,
                created: at,
                updated: at,
                state: ReplyState::Delivered,
                is_of_profile: false,
            }),
            "arrives" => log.push((at, Entry::Arrived { chat })),
            "ends" | "cannot-ask" => {
                let (took, asked_model) = (Duration::from_secs(30), event == "ends");
                log.push((at, Entry::Ended { chat, conversation: None, took, asked_model }));
            }
            "stops" => log.push((at, Entry::Stopped { conversation, chat })),
            _ => panic!("{event}"),
        }
    }
    let cx = Context {
        failing_chats: &[],
        now: minute(at),
        limit: Duration::from_mins(10),
        in_hand,
        started_at: minute(-1.0),
        log_began: minute(-1.0),
        is_stopping: story.ends_with("shuts-down"),
        log: if logged { &log } else { &[] },
        failed_calls: &failed_calls,
        settings: Settings { approval: Duration::from_mins(1), ..Settings::default() },
    };
    super::judge(&messages, &replies, &cx).0
}

fn judge(story: &str, at: f64, in_hand: u64, logged: bool) -> Verdict {
    let turns = check(story, at, in_hand, logged);
    (
        turns.check.detail,
        [turns.waiting, turns.stuck, turns.answered, turns.failed].map(Option::unwrap),
    )
}

#[track_caller]
fn expect(rows: &[(&str, f64, u64, Verdict)]) {
    for (story, at, in_hand, verdict) in rows {
        assert_eq!(judge(story, *at, *in_hand, true), *verdict, "{story}, at {at}");
    }
}

#[test]
fn a_turn_is_stuck_wherever_it_stopped() {
    let stuck = (STUCK, [1, 1, 0, 0]);
    expect(&[
        ("0 a asks", 9.9, 1, (None, [1, 0, 0, 0])),
        ("0 a asks", 10.0, 1, stuck),
        ("0 a arrives", 10.0, 1, stuck),
        ("0 a asks, 1 a calls", 12.0, 1, stuck),
        ("0 a asks, 1 a calls, 2 a result", 12.0, 1, stuck),
        ("0 a asks, 1 a clarifies", 71.0, 1, stuck),
        ("0 a asks, 5 a asks, 9 a asks", 10.0, 1, stuck),
        ("0 a asks", 10.0, 0, stuck),
        ("0 a asks, 11 b asks, 12 b answers, 13 b asks", 14.0, 2, (STUCK, [2, 1, 1, 0])),
    ]);
}

#[test]
fn progress_and_waits_for_a_person_are_not_stuck() {
    let waiting = (None, [1, 0, 0, 0]);
    expect(&[
        ("0 a asks, 8 a calls, 16 a result, 24 a calls", 30.0, 1, waiting),
        ("0 a asks, 1 a calls, 9 a subagent, 18 a subagent", 25.0, 1, waiting),
        ("0 a asks, 1 a calls", 11.5, 1, waiting),
        ("0 a asks, 1 a clarifies", 70.0, 1, waiting),
        ("0 a asks, 1 a calls, 2 a result, 11 a asks", 15.0, 1, waiting),
        ("0 a asks, 1 a stops, 30 a asks", 31.0, 1, waiting),
        ("0 a asks, 1 a stops, 30 b arrives", 31.0, 1, waiting),
    ]);
}

#[test]
fn a_turn_that_was_stopped_or_has_ended_does_not_wait() {
    let idle = (None, [0; 4]);
    expect(&[
        ("0 a asks, 1 a stops", 20.0, 0, idle),
        ("0 a asks, 1 a stops", 20.0, 1, idle),
        ("0 a arrives, 1 a stops", 20.0, 1, idle),
        ("0 a arrives", 20.0, 0, idle),
        ("0 a asks, 0.9 a stops, 1 a ends", 20.0, 0, idle),
        ("0 a asks, 1 a calls, 2 a stops, 2 a closes", 20.0, 0, idle),
        ("0 a asks, 1 a stops, 1 a closes, 9 a asks, 9.5 a stops, 9.5 a closes", 20.0, 0, idle),
        ("0 a asks, 1 a closes, 1 a asks, 2 a answers", 20.0, 0, (None, [0, 0, 1, 0])),
        ("0 a asks, 1 a answers, 2 a subagent", 20.0, 1, (None, [0, 0, 1, 0])),
    ]);
}

#[test]
fn a_lost_turn_ages_out_or_clears_when_work_flows_again() {
    expect(&[
        ("0 a asks", 69.0, 0, (STUCK, [1, 1, 0, 0])),
        ("0 a asks", 70.0, 0, (None, [0; 4])),
        ("0 a asks, 1 b asks", 71.0, 0, (FAILING, [0; 4])),
        ("0 a asks, 4 b asks, 5 b answers", 20.0, 0, (STUCK, [1, 1, 1, 0])),
        ("0 a asks, 14 b asks, 15 b answers", 20.0, 0, (None, [0, 0, 1, 1])),
    ]);
}

#[test]
fn with_no_log_only_a_turn_in_hand_is_stuck() {
    assert_eq!(judge("0 a asks", 20.0, 1, false), (STUCK, [1, 1, 0, 0]));
    assert_eq!(judge("0 a asks", 20.0, 0, false), (None, [0; 4]));
    assert_eq!(judge("0 a asks, 19 a asks", 20.0, 1, false), (None, [1, 0, 0, 0]));
    assert_eq!(judge("0 a asks, 19 b asks", 20.0, 1, false), (None, [1, 0, 0, 0]));
}

#[test]
fn turns_fail_until_one_is_answered_however_far_apart_they_are() {
    let twice = "0 a asks, 1 a reply, 2 b asks, 3 b closes, 3.1 b reply";
    expect(&[
        ("0 a asks, 1 a reply", 20.0, 0, (None, [0, 0, 0, 1])),
        (twice, 20.0, 0, (FAILING, [0, 0, 0, 2])),
        (twice, 64.0, 0, (FAILING, [0; 4])),
        ("0 a asks, 1 a reply, 200 a asks, 201 a reply", 202.0, 0, (FAILING, [0, 0, 0, 1])),
        (&format!("{twice}, 4 a asks"), 20.0, 1, (FAILING, [1, 1, 0, 2])),
        (&format!("{twice}, 4 a asks, 5 a answers"), 20.0, 0, (None, [0, 0, 1, 2])),
        ("1 a cannot-ask, 1.1 a reply, 2 a cannot-ask", 20.0, 0, (FAILING, [0, 0, 0, 2])),
        // The gateway has restarted since, at minute -1.
        ("-9 a asks, -8 a fails, -7 a asks, -6 a reply", 9000.0, 0, (FAILING, [0; 4])),
        // Its shutdown cut these off.
        ("-3 a asks, -3 b asks, -2 a closes, -2 b closes", 20.0, 0, (None, [0; 4])),
        ("0 a asks, 1 a reply, 2 a asks, 3 a reply", 20.0, 0, (FAILING, [0, 0, 0, 2])),
    ]);
}

#[test]
fn the_reply_to_an_answer_is_no_failure() {
    expect(&[
        ("0 a asks, 1 a answers, 1.1 a reply", 2.0, 0, (None, [0, 0, 1, 0])),
        ("0 a asks, 1 a answers, 1 a asks, 1.1 a reply", 2.0, 1, (None, [1, 0, 1, 0])),
        // The answer was streamed, so the only reply is the next turn's.
        ("0 a asks, 1 a answers, 5 a asks, 6 a reply", 7.0, 0, (None, [0, 0, 1, 1])),
    ]);
}

#[test]
fn a_turn_that_ends_with_no_record_has_failed_once() {
    expect(&[
        ("0 a asks, 1 a ends", 20.0, 1, (None, [0, 0, 0, 1])),
        ("0 a asks, 1 a ends, 1.1 a reply", 20.0, 0, (None, [0, 0, 0, 1])),
        ("0 a asks, 1 a ends, 1.1 a reply, 2 a asks, 3 a ends", 20.0, 0, (FAILING, [0, 0, 0, 2])),
        // The next message was queued behind a turn that was answered.
        ("0 a asks, 0.9 a answers, 0.5 a asks, 1 a ends", 2.0, 1, (None, [1, 0, 1, 0])),
        // A first reading finds an answer only in its copy, after the rows of later turns.
        (
            "2 b asks, 3 b reply, 0 a asks, 1 a answers, 4 a asks, 5 a ends",
            6.0,
            0,
            (FAILING, [0, 0, 1, 2]),
        ),
    ]);
}

#[test]
fn a_turn_awaits_the_model_until_the_model_answers_anyone() {
    for (story, expected) in [
        ("0 a asks, 1 b asks", 2),
        ("0 a asks, 1 a calls, 2 b asks", 1),
        ("0 a asks, 1 a calls, 2 a result, 3 b asks", 2),
        ("0 a asks, 1 b asks, 2 c asks, 3 c answers", 0),
    ] {
        assert_eq!(check(story, 20.0, 2, true).awaiting_model, Some(expected), "{story}");
    }
}

#[test]
fn any_end_without_proof_of_an_answer_or_a_stop_is_a_failure() {
    let failing = (FAILING, [0, 0, 0, 2]);
    expect(&[
        ("0 a asks, 1 a fails, 1.1 a reply, 2 a asks, 3 a fails, 3 a ends", 4.0, 0, failing),
        ("0 a asks, 1 a closes, 2 a asks, 3 a closes", 4.0, 0, failing),
        (
            "0 a asks, 1 a closes, 1 a ends, 1.1 a reply, 2 a asks, 3 a closes, 3 a ends",
            4.0,
            0,
            failing,
        ),
        // `/retry` has deleted the first turn's rows.
        ("0.9 a refused, 1 a ends, 2 a asks, 3 a fails", 4.0, 0, failing),
        // `/undo` has deleted two turns that were answered.
        ("1 a ends, 1.1 a reply, 2 a ends, 2.1 a reply", 4.0, 0, (None, [0; 4])),
        (
            "0 a asks, 0 b asks, 1 a closes, 1 b closes, 1 a ends, 1 all shuts-down",
            4.0,
            0,
            (None, [0; 4]),
        ),
        // A job's result is copied into the conversation.
        ("1 a closes, 2 a closes", 4.0, 0, (None, [0; 4])),
    ]);
}

#[test]
fn only_a_turn_in_hand_that_has_outlasted_the_gateways_timeouts_is_past_them() {
    let provider = Some(Detail::ProviderFailing);
    for (story, at, in_hand, expected) in [
        ("0 a asks", 32.0, 1, (STUCK, 0)),
        ("0 a asks", 33.0, 1, (STUCK, 1)),
        ("0 a asks", 33.0, 0, (STUCK, 0)),
        ("0 a asks, 0.1 a refused", 0.5, 1, (None, 0)),
        ("0 a asks, 0.1 a refused", 1.0, 1, (provider, 0)),
        ("0 a asks, 30 a refused", 40.0, 1, (provider, 0)),
        ("0 a asks, 1 a refused", 40.0, 1, (STUCK, 1)),
        ("0 a asks, 1 a refused, 2 b asks, 3 b answers", 20.0, 1, (STUCK, 0)),
    ] {
        let turns = check(story, at, in_hand, true);
        assert_eq!(
            (turns.check.detail, turns.past_timeouts.unwrap()),
            expected,
            "{story}, at {at}"
        );
    }
}
