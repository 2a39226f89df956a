//! The kinds of gateway. Each is one folder, and one line of [`GatewayKind::definition`].

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::presence::{Finder, Gateway};
use crate::probe::Setup;
use crate::probe::api::Api;
use crate::sampler::Listed;
use crate::{Home, hermes, openclaw};

/// The program that a home belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum GatewayKind {
    /// Hermes Agent. A home that shows no kind is taken for one of its.
    #[default]
    Hermes,
    /// OpenClaw.
    OpenClaw,
}

/// All that the probes know of one kind.
pub(crate) struct Definition {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    /// The report's `platform`.
    pub(crate) platform: &'static str,
    pub(crate) home_variable: &'static str,
    /// Where its home is when that variable is not set.
    pub(crate) usual_home: fn() -> PathBuf,
    pub(crate) config_file: &'static str,
    /// Any of these, in a home, shows that the home is of this kind.
    pub(crate) marks: &'static [&'static str],
    pub(crate) finder: fn(&Home) -> Box<dyn Finder>,
    pub(crate) api: fn() -> Box<dyn Api>,
    /// The probes that make a check. The sampler runs the probes of the process, the API and the disk itself,
    /// because those three together decide whether the gateway is hung.
    pub(crate) checks: &'static [Listed],
    /// Runs only the probe that feeds the meter.
    pub(crate) read_usage: fn(&Setup, &Gateway),
    /// The newest version that the tests run against.
    pub(crate) newest_tested: &'static str,
}

impl GatewayKind {
    /// Every kind.
    pub const ALL: &[Self] = &[Self::Hermes, Self::OpenClaw];

    pub(crate) const fn definition(self) -> &'static Definition {
        match self {
            Self::Hermes => &hermes::DEFINITION,
            Self::OpenClaw => &openclaw::DEFINITION,
        }
    }

    /// Its name in flags and settings, which is also the name of its program.
    pub const fn name(self) -> &'static str {
        self.definition().name
    }

    /// Its name in a sentence.
    pub const fn title(self) -> &'static str {
        self.definition().title
    }

    /// The variable by which its program is told of a home.
    pub const fn home_variable(self) -> &'static str {
        self.definition().home_variable
    }

    /// The name of the config in a home.
    pub const fn config_file(self) -> &'static str {
        self.definition().config_file
    }

    /// The newest version that the tests run against.
    pub const fn newest_tested(self) -> &'static str {
        self.definition().newest_tested
    }

    /// The home that its variable names, or else the usual one.
    pub fn default_home(self) -> Home {
        let named = crate::home::variable(self.home_variable()).map(PathBuf::from);
        self.home(named.unwrap_or_else(self.definition().usual_home))
    }

    /// The home of this kind at `path`, whatever it holds.
    pub fn home(self, path: impl Into<PathBuf>) -> Home {
        Home::new(path).with_kind(self)
    }

    /// The kind whose files are in this folder, if any are.
    pub fn shown_by(folder: &Path) -> Option<Self> {
        let is_there = |mark: &&str| crate::path::below(folder, mark).symlink_metadata().is_ok();
        Self::ALL.iter().copied().find(|kind| kind.definition().marks.iter().any(is_there))
    }
}

#[cfg(test)]
mod tests {
    use readiness_api::Checks;

    use super::*;

    #[test]
    fn each_listed_probe_has_the_name_of_a_check_of_its_own() {
        for kind in GatewayKind::ALL {
            let names: Vec<_> = kind.definition().checks.iter().map(|it| it.name).collect();
            assert!(names.contains(&"state_db"));
            for name in &names {
                let is_declared = Checks::DECLARED.iter().any(|check| check.name == *name);
                assert!(is_declared, "openapi/src/checks.rs declares no check named {name}");
                assert_eq!(names.iter().filter(|other| *other == name).count(), 1, "{name}");
            }
        }
    }
}
