//! The checks `config` and `model`.

use readiness_api::{Check, Detail};

use super::config::ConfigWatch;
use crate::draft::Draft;
use crate::presence::Gateway;
use crate::probe::{CheckProbe, Finding, Probe, Setup};

#[derive(Default)]
pub(super) struct ConfigProbe(ConfigWatch);

#[derive(Clone)]
pub(super) struct ConfigReading {
    config: Finding,
    quote: Option<String>,
    model: Check,
}

impl Probe for ConfigProbe {
    const NAME: &'static str = "config";
    type Reading = ConfigReading;

    fn new(_: &Setup) -> Self {
        Self::default()
    }

    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> ConfigReading {
        let config = self.0.get(&setup.home, gateway);
        let finding = config.finding();
        let model = match finding.check.detail {
            _ if config.has_model() => Check::ok(),
            _ if finding.check.is_ok() => Check::degraded(Detail::NoModel),
            Some(detail) if detail.is_config_invalid() => Check::degraded(Detail::ModelUnknown),
            _ => Check::noted(Detail::ModelUnknown),
        };
        ConfigReading { config: finding, quote: config.quote(), model }
    }
}

impl CheckProbe for ConfigProbe {
    fn report(reading: ConfigReading, draft: &mut Draft<'_>) {
        let config = super::unless_starting(reading.config, draft);
        (draft.checks.config, draft.checks.model) = (config.check, reading.model);
        draft.note_cause(Self::NAME, config.cause);
        draft.quote(Self::NAME, reading.quote);
    }

    fn report_fault(fault: Detail, draft: &mut Draft<'_>) {
        draft.checks.config = Check::degraded(fault);
        draft.checks.model = Check::noted(Detail::ModelUnknown);
    }
}
