//! The record agrees with the truth, and the messages agree with the record.

use std::time::Duration;

use prober_policy::{Downtime, Record, SpanKind, Totals};

use super::{Checker, Rule, Step, Violation, forbid};
use crate::engine::simulation::scenario::{Fault, Seconds};
use crate::engine::simulation::world::World;

/// The last probe that the prober remembers.
#[derive(Clone)]
pub(super) struct LastLook {
    at: Seconds,
    totals: Totals,
    /// The open incident.
    incident: Option<(jiff::Timestamp, Downtime)>,
    /// The host's clocks, which must be the same ones at the next probe.
    clocks: (u32, u32, Seconds),
    /// It showed the target as it was.
    was_true: bool,
    /// The times between probes that could have been a schedule, the latest last.
    gaps: Vec<Seconds>,
    probes: u64,
}

impl Checker<'_> {
    pub(super) fn check_record(
        &mut self,
        world: &World,
        step: &Step,
        record: &Record,
    ) -> Result<(), Violation> {
        let latest = record.incident().or(record.unlogged.incidents.last().map(|it| &it.incident));
        let of_incident = step.notifications.iter().filter(|it| !it.topic.context.is_null());
        for headline in of_incident.map(|it| &it.headline).filter(|it| it.contains("online after"))
        {
            let agrees =
                latest.is_some_and(|it| headline.ends_with(&format!("after {}", it.downtime)));
            forbid(!agrees, Rule::OneStory, "gave another length than the record has")?;
        }
        let mut look = LastLook {
            at: world.now,
            totals: record.spans.within(Duration::MAX),
            incident: record.incident().map(|it| (it.opened, it.downtime)),
            clocks: (world.boots, world.node, world.slept),
            was_true: !world.has_faltered && !world.has(Fault::NoView),
            gaps: Vec::new(),
            probes: world.probes,
        };
        let Some(last) = self.last_look.take() else {
            self.last_look = Some(look);
            return Ok(());
        };
        let gap = world.now - last.at;
        let longest = last.gaps.iter().rev().take(5).copied().fold(60, Seconds::max);
        look.gaps = last
            .gaps
            .iter()
            .copied()
            .rev()
            .take(5)
            .rev()
            .chain((gap > 30).then_some(gap))
            .collect();
        // Across a reboot or a move only the wall clock counts, and it may have been stepped.
        let is_comparable = last.clocks == look.clocks && last.was_true && look.was_true;
        if (last.clocks.0, last.clocks.1) != (world.boots, world.node) {
            look.gaps.push(Seconds::from(u32::MAX));
        }
        let look = self.last_look.insert(look);
        if !is_comparable {
            return Ok(());
        }

        let added = |kind| (look.totals.of(kind) - last.totals.of(kind)).as_secs();
        let (up, unwatched) =
            (added(SpanKind::Up) + added(SpanKind::Degraded), added(SpanKind::Unwatched));
        let not_up = added(SpanKind::Down) + added(SpanKind::Stopped);
        forbid(up + not_up + unwatched != gap, Rule::OneStory, "lost or made up some time")?;
        if gap > longest * 3 / 2 + 10 {
            return forbid(up > 0, Rule::OneStory, "counted time that nobody watched as up");
        }
        forbid(gap <= 60 && unwatched > 0, Rule::OneStory, "called watched time unwatched")?;

        let outages = world.outages.iter().map(|&(from, to)| (from, to.unwrap_or(Seconds::MAX)));
        let outages = outages.filter(|&(_, to)| to > last.at);
        let truth: Seconds =
            outages.clone().map(|(from, to)| to.min(world.now) - from.max(last.at)).sum();
        let changes = outages
            .flat_map(|(from, to)| [from, to])
            .filter(|at| (last.at..=world.now).contains(at));
        // A probe that the prober has forgotten has taken the witness's word with it.
        let is_witnessed = self.scenario.has_witness && last.probes + 1 == world.probes;
        // With no witness, nobody can know of a change that was undone before the next probe.
        if unwatched > 0 || (changes.count() > 1 && !is_witnessed) {
            return Ok(());
        }
        forbid(not_up < truth, Rule::OneStory, "counted time down as up")?;
        forbid(
            is_witnessed && not_up != truth && truth > 0,
            Rule::OneStory,
            "did not use the best evidence",
        )?;
        if let Some((opened, now)) = look.incident
            && let Some((_, before)) = last.incident.filter(|it| it.0 == opened)
            && !self.scenario.has_witness
        {
            let is_overstated = (now.certain - before.certain).as_secs() > truth;
            forbid(is_overstated, Rule::OneStory, "was certain of time down that was up")?;
        }
        Ok(())
    }
}
