//! What the loop does with the policy's decisions, shown with a scripted policy.

use futures_util::FutureExt;
use readiness_api::ProcessState;

use super::*;

/// Restarts at the first probe, and answers the outcome with a decision that has one of everything.
#[derive(Default)]
struct Scripted {
    events: Vec<String>,
    probes: u32,
    fails_to_save_feedback: bool,
}

impl Environment for Scripted {
    fn step(&mut self, _: &mut TargetState, event: Event<'_>, _: &Now, _: &Thresholds) -> Decision {
        match event {
            Event::Observed(..) if self.probes == 1 => {
                Decision { actions: vec![Action::Restart], ..Decision::default() }
            }
            Event::Observed(..) => Decision::default(),
            _ => Decision {
                actions: vec![Action::ClearFlag],
                log: vec!["heard".into()],
                probe_again_after: Some(Duration::from_secs(7)),
                ..Decision::default()
            },
        }
    }

    fn now(&self) -> Now {
        Now { wall: jiff::Timestamp::UNIX_EPOCH, boot: "a".into(), awake_ms: 0, uptime_ms: 0 }
    }

    async fn sleep(&mut self, wait: Duration) {
        self.events.push(format!("sleep {wait:?}"));
    }

    fn controls(&mut self, _: &Now) -> Controls {
        Controls::default()
    }

    async fn probe(&mut self, _: &mut Notes, _: Depth) -> ProbeResult {
        self.probes += 1;
        self.events.push("probe".into());
        ProbeResult::new(Facts::new(ProcessState::Alive, "up"))
    }

    fn save(&mut self, _: &Stored, durable: bool) -> Saved {
        if durable && self.fails_to_save_feedback && self.events.ends_with(&["Restart".into()]) {
            return Saved::Nowhere("no space".into());
        }
        self.events.extend(durable.then(|| "save".into()));
        Saved::InPlace
    }

    fn log(&mut self, line: &str) {
        self.events.push(line.into());
    }

    fn decided(&mut self, _: DecidedStep<'_>) {}

    fn write_record(&mut self, _: &Unlogged) -> Result<Option<String>> {
        Ok(None)
    }

    async fn enqueue(&mut self, _: &[Notification]) -> bool {
        true
    }

    async fn perform<'a>(
        &mut self,
        action: &'a Action,
        _: &ProbeResult,
        _: &mut Notes,
    ) -> Option<Event<'a>> {
        self.events.push(format!("{action:?}"));
        (*action == Action::Restart).then_some(Event::ActionEnded(Outcome::Done))
    }

    async fn command_outcome(&mut self) -> Option<Outcome> {
        None
    }
}

fn events_of(mut env: Scripted) -> String {
    let (stored, storage, thresholds) = Default::default();
    let input = RunInput { stored, storage, thresholds, is_remote: false };
    run_loop(&mut env, input).now_or_never().unwrap();
    env.events.join(", ")
}

#[test]
fn the_decision_on_an_outcome_is_saved_and_carried_out_like_any_other() {
    let events = events_of(Scripted::default());
    assert_eq!(events, "probe, save, Restart, save, heard, ClearFlag, sleep 7s, probe");
}

#[test]
fn its_actions_are_not_taken_if_it_cannot_be_saved() {
    let events = events_of(Scripted { fails_to_save_feedback: true, ..Scripted::default() });
    assert_eq!(events, "probe, save, Restart, heard, sleep 7s, probe");
}
