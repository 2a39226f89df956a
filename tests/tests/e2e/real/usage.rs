//! What the tests of usage share, for either gateway.

use readiness_tests::real::{Bill, MeteredModel, Telegram};
use readiness_tests::{Sidecar, wait_for_ok};
use serde_json::{Value, json};

/// The chat in which the work is asked for.
pub(super) const PERSON: i64 = 2;

/// Waits until a report has exactly what the model has served.
#[track_caller]
pub(super) fn expect_bill(report: impl Fn() -> Value, bill: impl Fn() -> Bill) {
    wait_for_ok("the counts to agree with the model's", || {
        let (usage, bill) = (report()["readiness"]["checks"]["usage"].take(), bill());
        let agrees = ["hour", "day"].iter().all(|span| {
            let field = |name| &usage[format!("{name}_last_{span}")];
            ["calls", "tokens", "cached_tokens"].map(|it| field(it).as_u64())
                == [bill.calls, bill.tokens, bill.cached_tokens].map(Some)
                && field("cost").as_f64().is_some_and(|cost| (cost - bill.usd()).abs() < 1e-6)
        });
        if agrees { Ok(()) } else { Err(format!("{usage} for {bill:?}")) }
    });
}

/// The days of the history add up to the same, and no reply names a model, a chat or a job.
#[track_caller]
pub(super) fn expect_days(sidecar: &Sidecar, bill: Bill) {
    let days = sidecar.get("/health/history").json()["usage"].take();
    let tokens: u64 =
        days.as_array().unwrap().iter().map(|day| day["tokens"].as_u64().unwrap()).sum();
    assert_eq!(tokens, bill.tokens, "{days}");
    let replies =
        ["/health/detailed", "/health/history", "/metrics"].map(|it| sidecar.get(it).body).concat();
    assert!(replies.contains(&format!("\nreadiness_usage_tokens_last_day {tokens}\n")));
    assert!(!replies.contains("test-model") && !replies.contains("digest"));
}

/// Has the agent make these calls in one turn.
#[track_caller]
pub(super) fn work(model: &MeteredModel, bot: &Telegram, words: &str, calls: Vec<(&str, Value)>) {
    model.plan(words, calls);
    bot.ask(PERSON, words, "Done");
}

/// A turn that is longer than a loop, of commands that differ, and then as many polls of a process.
pub(super) fn varied_work_and_polling<'a>(
    shell: &'a str,
    poll: (&'a str, Value),
) -> Vec<(&'a str, Value)> {
    let varied = (0..22).map(|n| (shell, json!({"command": format!("echo {n}")})));
    varied.chain(std::iter::repeat_n(poll, 22)).collect()
}

/// Its result differs each time, so Hermes's own guard lets it go on.
pub(super) fn same_call(shell: &str) -> Vec<(&str, Value)> {
    vec![(shell, json!({"command": "date +%N"})); 22]
}

/// Replies to each answer at once, and at a length that nobody could type.
pub(super) fn answer_as_a_bot(bot: &Telegram) {
    for n in 0..17 {
        bot.ask(PERSON, &format!("{n}. {}", "Thank you, and I agree. ".repeat(60)), "Done");
    }
}
