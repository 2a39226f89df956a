//! `prober ack`: no more reminders of one fault.

use anyhow::{Result, bail};
use prober_policy::{FaultId, Request};
use tracing::info;

use super::Answered;
use crate::engine::Context;
use crate::sys::console::one_line;

const MOST_LISTED: usize = 20;

impl Context {
    /// Finds the one open fault or outage that has all of `words` in its target's name, its key or its summary.
    pub(crate) fn acknowledge(&self, words: &[&str]) -> Result<Answered<'_>> {
        let mut open = Vec::new();
        for target in self.config.targets.iter().chain([&self.own]) {
            let state = target.stored(&self.store).state;
            let outage = state
                .paged_outage()
                .map(|known| (None, "outage".to_owned(), state.status.sees.clone(), known));
            let faults = state.open_episodes().filter(|it| it.ended.is_none()).filter_map(|it| {
                Some((it.fault.clone(), it.fault?.to_string(), it.summary, it.is_acknowledged))
            });
            open.extend(outage.into_iter().chain(faults).map(|it| (target, it)));
        }
        let has_all = |text: String| {
            let text = text.to_lowercase();
            let is_part = FaultId::is_in_word;
            let has =
                |word: &&str| text.split(|c| !is_part(c)).any(|own| own == word.to_lowercase());
            words
                .iter()
                .flat_map(|it| it.split(|c| !is_part(c)))
                .all(|it| it.is_empty() || has(&it))
        };
        // A key names a fault better than a summary, which may mention another.
        let by_key: Vec<_> = open
            .iter()
            .filter(|(target, it)| has_all(format!("{} {}", target.name, it.1)))
            .collect();
        let by_all = open
            .iter()
            .filter(|(target, it)| has_all(format!("{} {} {}", target.name, it.1, it.2)));
        let mut meant = if by_key.is_empty() { by_all.collect() } else { by_key };
        // A reminder's own word may be a part of another fault's name.
        let is_its_word = |fault: &Option<FaultId>| {
            fault.as_ref().is_some_and(|it| words.contains(&it.word().as_str()))
        };
        if meant.iter().any(|(_, it)| is_its_word(&it.0)) {
            meant.retain(|(_, it)| is_its_word(&it.0));
        }
        if meant.iter().any(|(_, (.., is_known))| !is_known) {
            meant.retain(|(_, (.., is_known))| !is_known);
        }
        let [(target, (fault, _, summary, _))] = meant[..] else {
            let (opening, listed) = match meant.len() {
                _ if open.is_empty() => {
                    bail!("no fault is open, so there is nothing to acknowledge")
                }
                0 => ("no open fault has those words. These are open:", open.iter().collect()),
                _ => ("say which fault, with a word or two of its line:", meant),
            };
            let lines = listed
                .iter()
                .take(MOST_LISTED)
                .map(|(target, it)| format!("\n  {} {}", target.name, one_line(&it.1, 200)));
            bail!("{opening}{}", lines.collect::<String>());
        };
        target.controls(&self.store).request(Request::Acknowledge { fault: fault.clone() })?;
        let done = format!("no more reminders, until it changes: {}", one_line(summary, 300));
        info!(subject = target.name, "operator: {done}");
        Ok((target, format!("{}: {done}", target.name)))
    }
}
