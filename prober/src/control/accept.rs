//! `prober accept`: a loss, or wider access, was meant.

use anyhow::{Result, ensure};
use prober_policy::{Fault, Request};

use super::TargetControl;
use crate::engine::{LockWait, dry_run, run_target};

impl TargetControl<'_> {
    /// Accepts the differences that have all of `words`.
    pub(crate) async fn accept(&self, words: &[&str]) -> Result<String> {
        let has_all = |fault: &Fault| {
            let text = format!("{} {}", fault.id, fault.summary).to_lowercase();
            words.iter().all(|word| text.contains(&word.to_lowercase()))
        };
        let (name, accepted) = (&self.target.name, self.accept_where(has_all).await?);
        let such = if words.is_empty() { "" } else { " with those words" };
        ensure!(!accepted.is_empty(), "{name} has no difference{such} that waits to be accepted");
        self.done(&format!("accepted: {}", accepted.join("; ")))
    }

    /// Returns the summary of each that it has accepted.
    pub(super) async fn accept_where(
        &self,
        is_meant: impl Fn(&Fault) -> bool,
    ) -> Result<Vec<String>> {
        let state = dry_run(self.context, self.target).await.state;
        let meant = state.baseline.faults().filter(is_meant);
        let (faults, summaries): (Vec<_>, _) = meant.map(|it| (it.id, it.summary)).unzip();
        if !faults.is_empty() {
            self.files().request(Request::Accept { faults })?;
            run_target(self.context, self.target, LockWait::for_longest_run(self.target).await)
                .await;
        }
        Ok(summaries)
    }
}
