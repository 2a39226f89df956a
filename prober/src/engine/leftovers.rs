//! Keeps track of a target's children, so that those it leaves behind can be ended before it is started again.

use prober_policy::Condition;

use crate::kinds::is_gateway_command;
use crate::store::Notes;
use crate::sys::children::Child;
use crate::sys::owner::blocking;
use crate::sys::{children, processes};
use crate::target::{DEFAULT_TIMEOUT, ProbeResult, Target};

const NAMED: usize = 8;

/// Records the children of a living process, and names in the probe those that a restart would end.
///
/// Once a process has died, nothing shows whose its children were. They are recorded ahead of that only for
/// a kind that can tell them from detached work.
pub(super) async fn track(target: &Target, probe: &mut ProbeResult, notes: &mut Notes) {
    let is_up = probe.seen().condition == Condition::Up;
    let detachment = probe.actions.detachment.clone();
    if !target.end_leftovers || (is_up && detachment.is_none()) {
        (notes.children, notes.orphans) = (None, Vec::new());
        return;
    }
    let background = detachment.as_ref().map(|it| it.background.clone()).unwrap_or_default();
    if let Some(process) = probe.actions.process {
        let found = blocking(DEFAULT_TIMEOUT, move || {
            children::of(process, detachment.as_ref(), is_gateway_command)
        });
        if let Some(found) = found.await.ok().filter(|_| processes::exists(process)) {
            // The new process may have taken them over, so they are left until it has to be restarted.
            if let Some((parent, earlier)) = notes.children.replace((process, found))
                && parent != process
            {
                notes.orphans.extend(earlier);
            }
        }
    }
    let is_left =
        |it: &Child| processes::exists(it.identity) && !background.contains(&it.identity.pid);
    notes.orphans.retain(is_left);
    notes.children.iter_mut().for_each(|(_, children)| children.retain(is_left));
    notes.children.take_if(|(_, children)| children.is_empty());
    // A target that works ends its own children, or means them to live on.
    let own = notes.children.iter().filter(|_| !is_up).flat_map(|(_, children)| children);
    let all: Vec<_> = notes.orphans.iter().chain(own).collect();
    if !all.is_empty() {
        let named = all.iter().take(NAMED).map(|it| format!("{} ({})", it.name, it.identity.pid));
        let rest = all.len().checked_sub(NAMED + 1).map(|more| format!("{} more", more + 1));
        probe.facts.leftovers = Some(named.chain(rest).collect::<Vec<_>>().join(", "));
    }
}
