//! `config.yaml`: whether it parses, and whether it names a model.

use std::path::{Path, PathBuf};

use readiness_api::{Check, Detail};

use super::install;
use crate::Version;
use crate::cached::Cached;
use crate::draft::Draft;
use crate::files::{self, ReadError};
use crate::presence::Gateway;
use crate::probe::{CheckProbe, Finding, Probe, Setup};
use crate::yaml::{self, Keys, Node, Verdict};

/// The versions that have this file refuse a duplicate key.
const STRICT_LOADER: &str = "hermes_yaml.py";
/// The first version that was seen to have it.
const STRICT_SINCE: Version = Version([0, 22, 2]);

/// Whether a config names a model, or why it was not parsed.
type HasModel = Result<bool, Refusal>;

struct Refusal {
    verdict: Verdict,
    /// The line at fault, with no value in it.
    excerpt: Option<String>,
}

pub(crate) struct ConfigProbe {
    own: Cached<HasModel>,
    /// The same file, as the versions that have [`STRICT_LOADER`] read it.
    own_strictly: Cached<HasModel>,
    /// An administrator's config, which Hermes lays over the user's.
    managed: Cached<HasModel>,
}

#[derive(Clone)]
pub(crate) struct ConfigReading {
    config: Finding,
    excerpt: Option<String>,
    model: Check,
}

impl Probe for ConfigProbe {
    const NAME: &'static str = "config";
    type Reading = ConfigReading;

    fn new(setup: &Setup) -> Self {
        let managed =
            std::env::var_os("HERMES_MANAGED_DIR").map_or("/etc/hermes".into(), PathBuf::from);
        Self {
            own: Cached::new(setup.home.join("config.yaml"), |it| load(it, Keys::MayRepeat)),
            own_strictly: Cached::new(setup.home.join("config.yaml"), |it| load(it, Keys::Unique)),
            managed: Cached::new(managed.join("config.yaml"), |it| load(it, Keys::MayRepeat)),
        }
    }

    fn read(&mut self, setup: &Setup, gateway: &Gateway) -> ConfigReading {
        let is_strict = gateway.is_at_least(STRICT_SINCE)
            || install::has_file(&setup.home, &gateway.presence.argv, STRICT_LOADER);
        let own = if is_strict { &mut self.own_strictly } else { &mut self.own };
        let own = own.get();
        let excerpt = own.ok().and_then(|it| it.as_ref().err()?.excerpt.clone());
        let (config, has_model) = match own {
            Ok(Ok(has_model)) => (Check::ok().into(), Some(*has_model)),
            Err(ReadError::Missing) => (Check::noted(Detail::UsingDefaults).into(), Some(false)),
            Ok(Err(refused)) => (refusal(refused.verdict), None),
            Err(error) => (Finding::unread("config.yaml", error), None),
        };
        let model = match has_model {
            Some(true) => Check::ok(),
            _ if matches!(self.managed.get(), Ok(Ok(true))) => Check::ok(),
            Some(false) => Check::degraded(Detail::NoModel),
            None if config.check.detail.is_some_and(Detail::is_config_invalid) => {
                Check::degraded(Detail::ModelUnknown)
            }
            None => Check::noted(Detail::ModelUnknown),
        };
        ConfigReading { config, excerpt, model }
    }
}

impl CheckProbe for ConfigProbe {
    fn report(reading: ConfigReading, draft: &mut Draft<'_>) {
        draft.checks.config = reading.config.check;
        draft.checks.model = reading.model;
        draft.note_cause(Self::NAME, reading.config.cause);
        draft.quote(Self::NAME, reading.excerpt);
    }

    fn report_fault(fault: Detail, draft: &mut Draft<'_>) {
        draft.checks.config = Check::degraded(fault);
        draft.checks.model = Check::noted(Detail::ModelUnknown);
    }
}

fn load(path: &Path, keys: Keys) -> Result<HasModel, ReadError> {
    let excerpt = |verdict| {
        let Verdict::Invalid { line } = verdict else { return None };
        yaml::excerpt(&files::read_text(path, yaml::MAX_BYTES).ok()?, line?)
    };
    let refused = |verdict| Refusal { verdict, excerpt: excerpt(verdict) };
    Ok(yaml::load_with(path, keys)?.map(|config| has_model(&config)).map_err(refused))
}

fn refusal(verdict: Verdict) -> Finding {
    match verdict {
        Verdict::Invalid { line: Some(line) } => {
            Finding::degraded(Detail::ConfigInvalid, format_args!("config.yaml, line {line}"))
        }
        Verdict::Invalid { line: None } => Check::degraded(Detail::ConfigInvalid).into(),
        Verdict::NotAMapping => Check::degraded(Detail::ConfigNotMapping).into(),
        Verdict::PastLimits | Verdict::Valid => Check::degraded(Detail::ConfigPastLimits).into(),
    }
}

fn has_model(config: &Node) -> bool {
    model(config).is_some()
}

pub(super) fn model(config: &Node) -> Option<&str> {
    let places: [&[&str]; 4] =
        [&["model"], &["model", "default"], &["model", "model"], &["model", "name"]];
    places.iter().find_map(|keys| match config.get(keys)? {
        Node::Text(name) => Some(name.trim()).filter(|name| !name.is_empty()),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_counts_in_each_shape_that_hermes_takes() {
        for (text, expected) in [
            ("model: m", true),
            ("model: '5'", true),
            ("model: {default: m}", true),
            ("model: {default: '', model: m}", true),
            ("model: {name: m}", true),
            ("model: ''\nmodel: m", true),
            ("a: &a {default: m}\nmodel: {<<: *a}", true),
            ("", false),
            ("model:", false),
            ("model: ' '", false),
            ("model: m\nmodel: ''", false),
            ("model: 5", false),
            ("model: [m]", false),
            ("model: {default: no}", false),
            ("model: {provider: p}", false),
        ] {
            assert_eq!(has_model(&yaml::parse(text.as_bytes()).unwrap()), expected, "{text}");
        }
    }
}
