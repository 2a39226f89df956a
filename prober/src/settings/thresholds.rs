//! The thresholds by name, and where each one's value came from.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use prober_policy::Thresholds;
use serde::Serialize;

use super::fields::Fields;

enum Slot<'a> {
    Count(&'a mut u32),
    Span(&'a mut Duration),
}

struct Definition {
    name: &'static str,
    /// Whether 0 means anything.
    may_be_zero: bool,
    slot: fn(&mut Thresholds) -> Slot<'_>,
}

const fn positive(name: &'static str, slot: fn(&mut Thresholds) -> Slot<'_>) -> Definition {
    Definition { name, may_be_zero: false, slot }
}

const fn any(name: &'static str, slot: fn(&mut Thresholds) -> Slot<'_>) -> Definition {
    Definition { name, may_be_zero: true, slot }
}

const DEFINITIONS: &[Definition] = &[
    positive("missed_checks_before_action", |it| Slot::Count(&mut it.missed_checks_before_action)),
    positive("restart_grace_period_seconds", |it| Slot::Span(&mut it.restart_grace_period)),
    any("max_restarts_per_hour", |it| Slot::Count(&mut it.max_restarts_per_hour)),
    positive("restart_window_seconds", |it| Slot::Span(&mut it.restart_window)),
    any("restart_cooldown_seconds", |it| Slot::Span(&mut it.restart_cooldown)),
    positive("error_burst_threshold", |it| Slot::Count(&mut it.error_burst_threshold)),
    positive("error_burst_window_seconds", |it| Slot::Span(&mut it.error_burst_window)),
    any("recheck_interval_seconds", |it| Slot::Span(&mut it.recheck_interval)),
    any("hung_after_seconds", |it| Slot::Span(&mut it.hung_after)),
    positive("stop_timeout_seconds", |it| Slot::Span(&mut it.stop_timeout)),
    positive("check_interval_seconds", |it| Slot::Span(&mut it.check_interval)),
    positive("flaky_failures", |it| Slot::Count(&mut it.flaky_failures)),
    positive("flaky_checks", |it| Slot::Count(&mut it.flaky_checks)),
    any("supervisor_wait_seconds", |it| Slot::Span(&mut it.supervisor_wait)),
    any("stable_after_seconds", |it| Slot::Span(&mut it.stable_after)),
    any("degraded_after_seconds", |it| Slot::Span(&mut it.degraded_after)),
    any("degraded_restart_after_seconds", |it| Slot::Span(&mut it.degraded_restart_after)),
    any("busy_wait_seconds", |it| Slot::Span(&mut it.busy_wait)),
    any("resolve_after_seconds", |it| Slot::Span(&mut it.resolve_after)),
    positive("remind_after_seconds", |it| Slot::Span(&mut it.remind_after)),
];

/// Bounds what the policy remembers for each count.
const MAX_COUNT: f64 = 1000.0;
const MAX_SECONDS: f64 = 4e9;

impl Definition {
    fn refusal(&self, value: f64) -> Option<String> {
        let bounded = matches!((self.slot)(&mut Thresholds::default()), Slot::Count(_))
            && self.name != "error_burst_threshold";
        let most = if bounded { MAX_COUNT } else { MAX_SECONDS };
        if !(0.0..=most).contains(&value) {
            Some(format!("`{}` must be at most {most}", self.name))
        } else {
            (value == 0.0 && !self.may_be_zero)
                .then(|| format!("`{}` must be more than 0", self.name))
        }
    }
}

/// In rising rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ThresholdSource {
    Default,
    GuardianAngel,
    Config,
    Target,
}

impl ThresholdSource {
    pub(crate) fn described(self) -> &'static str {
        match self {
            ThresholdSource::Default => "default",
            ThresholdSource::GuardianAngel => "guardian-angel-state.json",
            ThresholdSource::Config => "[thresholds]",
            ThresholdSource::Target => "[target.thresholds]",
        }
    }
}

/// Thresholds, each from the highest-ranking source that set it.
#[derive(Clone, Debug, Default)]
pub(crate) struct ResolvedThresholds {
    pub values: Thresholds,
    sources: BTreeMap<&'static str, ThresholdSource>,
}

/// Values that one source gives, in seconds or as counts.
#[derive(Clone, Debug, Default)]
pub(crate) struct ThresholdOverrides(BTreeMap<&'static str, f64>);

impl ThresholdOverrides {
    pub(crate) fn read(mut fields: Fields) -> Result<ThresholdOverrides> {
        let mut overrides = ThresholdOverrides::default();
        for definition in DEFINITIONS {
            let value = match (definition.slot)(&mut Thresholds::default()) {
                Slot::Count(_) => fields.optional::<u32>(definition.name)?.map(f64::from),
                Slot::Span(_) => {
                    fields.optional::<Duration>(definition.name)?.map(|span| span.as_secs_f64())
                }
            };
            if let Some(refusal) = value.and_then(|value| definition.refusal(value)) {
                return Err(fields.error(refusal));
            }
            overrides.0.extend(value.map(|value| (definition.name, value)));
        }
        fields.finish().map(|()| overrides)
    }

    /// The usable values among those that another program stored.
    pub(crate) fn lenient(values: &BTreeMap<String, u32>) -> ThresholdOverrides {
        let known = DEFINITIONS
            .iter()
            .filter_map(|definition| Some((definition, f64::from(*values.get(definition.name)?))));
        ThresholdOverrides(
            known
                .filter(|(definition, value)| definition.refusal(*value).is_none())
                .map(|(definition, value)| (definition.name, value))
                .collect(),
        )
    }
}

impl ResolvedThresholds {
    pub(crate) fn of(defaults: Thresholds) -> ResolvedThresholds {
        ResolvedThresholds { values: defaults, sources: BTreeMap::new() }
    }

    pub(crate) fn with(
        mut self,
        overrides: &ThresholdOverrides,
        source: ThresholdSource,
    ) -> ResolvedThresholds {
        for definition in DEFINITIONS {
            let Some(&value) =
                overrides.0.get(definition.name).filter(|_| source >= self.source_of(definition))
            else {
                continue;
            };
            match (definition.slot)(&mut self.values) {
                Slot::Count(count) => *count = value as u32,
                Slot::Span(span) => *span = Duration::from_secs_f64(value),
            }
            self.sources.insert(definition.name, source);
        }
        self.values.confirms_quickly &= !overrides.0.contains_key("recheck_interval_seconds");
        self.values.backs_off &= !overrides.0.contains_key("restart_cooldown_seconds");
        self.values.proves_hangs &= ["hung_after_seconds", "stop_timeout_seconds"]
            .iter()
            .all(|name| !overrides.0.contains_key(name));
        self
    }

    fn source_of(&self, definition: &Definition) -> ThresholdSource {
        self.sources.get(definition.name).copied().unwrap_or(ThresholdSource::Default)
    }

    /// Each threshold's name, value and source.
    pub(crate) fn listed(&self) -> impl Iterator<Item = (&'static str, f64, ThresholdSource)> {
        DEFINITIONS.iter().map(|definition| {
            let value = match (definition.slot)(&mut self.values.clone()) {
                Slot::Count(count) => f64::from(*count),
                Slot::Span(span) => span.as_secs_f64(),
            };
            (definition.name, value, self.source_of(definition))
        })
    }
}
