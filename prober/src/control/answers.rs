//! A person's answers: to a request for a replacement, a handoff or a blocker. Each is left as a request
//! for the target's next run, which the caller may begin at once.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use prober_policy::{Answer, Blocker, Reply, Request, TargetState};
use tracing::info;

use crate::engine::Context;
use crate::target::Target;
use crate::team::MAX_DECISION_BYTES;

/// The target that has the answer now, and a line for whoever gave it.
pub(crate) type Answered<'a> = (&'a Arc<Target>, String);

impl Context {
    fn state_of(&self, target: &Target) -> TargetState {
        target.stored(&self.store).state
    }

    fn leave_answer<'a>(
        &self,
        target: &'a Arc<Target>,
        about: &str,
        by: &str,
        reply: Reply,
        done: String,
    ) -> Result<Answered<'a>> {
        let token = format!("{}-{}", jiff::Timestamp::now().as_nanosecond(), std::process::id());
        let answer = Answer { token, about: about.into(), by: by.into(), reply };
        target.controls(&self.store).request(Request::Answer(answer))?;
        info!(subject = target.name, "{by}: {done}");
        Ok((target, done))
    }

    pub(crate) fn decide_replacement(
        &self,
        id: &str,
        approved: bool,
        by: &str,
    ) -> Result<Answered<'_>> {
        let (reply, verb) =
            if approved { (Reply::Approve, "approved") } else { (Reply::Reject, "rejected") };
        let waiting = self.config.targets.iter().filter_map(|target| {
            let state = self.state_of(target);
            Some((target, state.record.incident()?.id.clone()?))
                .filter(|_| state.team.replacement_accepts(&reply))
        });
        let waiting: Vec<_> = waiting.collect();
        let found = waiting.iter().find(|(_, own)| own.eq_ignore_ascii_case(id.trim()));
        let (target, id) = found.with_context(|| {
            let others: Vec<_> =
                waiting.iter().map(|(target, id)| format!("{id} ({})", target.name)).collect();
            match others.is_empty() {
                true => "no replacement waits for approval".to_owned(),
                false => format!("name an incident that waits for approval: {}", others.join(", ")),
            }
        })?;
        self.leave_answer(
            target,
            id,
            by,
            reply,
            format!("the replacement of {} is {verb}", target.name),
        )
    }

    pub(crate) fn acknowledge_handoff(&self, id: &str, by: &str) -> Result<Answered<'_>> {
        let has_it = |target: &&Arc<Target>| {
            self.state_of(target).team.unacknowledged().any(|it| it.eq_ignore_ascii_case(id))
        };
        let target = self.config.targets.iter().find(has_it);
        let target = target.context("no handoff with that UUID waits for an acknowledgement")?;
        self.leave_answer(
            target,
            id,
            by,
            Reply::Acknowledge,
            format!("the handoff {id} is acknowledged"),
        )
    }

    pub(crate) fn blockers(&self) -> Vec<Blocker> {
        self.state_of(&self.own).team.blockers
    }

    /// With no `decision`, it is closed and no one is written to.
    pub(crate) fn settle_blocker(
        &self,
        id: &str,
        decision: Option<&str>,
        by: &str,
    ) -> Result<Answered<'_>> {
        let is_it =
            |it: &Blocker| it.id.eq_ignore_ascii_case(id.trim()) && it.acknowledged.is_none();
        let blocker = self.blockers().into_iter().find(is_it);
        let Blocker { id, report, .. } =
            blocker.context("no such blocker is open; `prober blockers` lists them")?;
        let Some(decision) = decision else {
            return self.leave_answer(
                &self.own,
                &id,
                by,
                Reply::Acknowledge,
                format!("{id} is closed"),
            );
        };
        ensure!(!decision.trim().is_empty(), "the decision is empty");
        ensure!(
            decision.len() <= MAX_DECISION_BYTES,
            "the decision is over {MAX_DECISION_BYTES} bytes"
        );
        let done = format!("the decision on {id} goes to {}", report.escalated_from);
        self.leave_answer(&self.own, &id, by, Reply::Decide(decision.into()), done)
    }
}
