//! The settings that change a check's verdict, which the prober shares with the sidecar.

use std::ffi::OsString;

use anyhow::Result;
use prober_policy::Fault;
use readiness_api::{Problem, Report};
use readiness_probes::Options;
use readiness_probes::settings::{SETTINGS, Setting};
use toml::Value;

use crate::settings::{Commands, Fields};

/// Those that a `[[target]]` sets, each with its text.
#[derive(Clone, Default)]
pub(super) struct CheckSettings(Vec<(&'static Setting, String)>);

/// The settings as they are for one probe.
pub(super) struct InForce {
    pub options: Options,
    /// The same, for a sidecar that the prober starts.
    pub variables: Vec<(String, OsString)>,
    /// One for each variable that is ignored. A slip there must not leave the gateway unwatched.
    pub faults: Vec<Fault>,
}

impl CheckSettings {
    pub(super) fn read(fields: &mut Fields) -> Result<Self> {
        let mut own = Vec::new();
        for setting in SETTINGS {
            let Some(value) = fields.optional::<Value>(setting.name)? else { continue };
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            (setting.apply)(&mut Options::default(), &text)
                .map_err(|rule| fields.error(format!("`{}` is wrong: {rule}", setting.name)))?;
            own.push((setting, text));
        }
        Ok(Self(own))
    }

    /// Each comes from the target's own setting, else from its `env`, else from the prober's environment.
    pub(super) fn in_force(&self, commands: &Commands) -> InForce {
        let (options, variables, faults) = Default::default();
        let mut result = InForce { options, variables, faults };
        for setting @ Setting { name, variable, .. } in SETTINGS {
            let own = self.0.iter().find(|(own, _)| own.name == *name).map(|(_, text)| text);
            let text =
                own.or(commands.env.get(*variable)).cloned().or_else(|| from_environment(setting));
            let Some(text) = text else { continue };
            match (setting.apply)(&mut result.options, &text) {
                Ok(()) => result.variables.push(((*variable).into(), text.into())),
                Err(rule) => result.faults.push(
                    Fault::new(Problem::SettingIgnored, format!("{variable} is ignored: {rule}"))
                        .about(*variable),
                ),
            }
        }
        result
    }

    /// A target's own settings also override those of the sidecar that made a report.
    pub(super) fn rejudge(&self, report: &mut Report, options: &Options) {
        for (setting, _) in &self.0 {
            (setting.rejudge)(&mut report.readiness.checks, options);
            report.sum_up();
        }
    }
}

/// The lines of a `[[target]]` that keep what this shell's variables say, which cron will not have.
pub(super) fn as_toml() -> String {
    let lines = SETTINGS.iter().filter_map(|setting| {
        let text = from_environment(setting)?;
        (setting.apply)(&mut Options::default(), &text).ok()?;
        Some(format!("{} = {}\n", setting.name, Value::from(text)))
    });
    lines.collect()
}

fn from_environment(setting: &Setting) -> Option<String> {
    std::env::var(setting.variable).ok().filter(|text| !text.trim().is_empty())
}
