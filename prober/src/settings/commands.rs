//! The commands that a config names.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use toml::Value;

use super::values::{Setting, absolute};
use crate::sys::command::{Launch, find_program};

/// A program and its arguments. The program is a bare name or an absolute path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Argv {
    pub program: PathBuf,
    pub arguments: Vec<String>,
}

impl Setting for Argv {
    fn read(value: Value, base: &Path) -> Result<Self> {
        anyhow::ensure!(
            value.is_array(),
            "must be a list of words, such as [\"systemctl\", \"restart\", \"agent\"]; no shell reads it"
        );
        let words = Vec::<String>::read(value, base)?;
        let Some((program, arguments)) =
            words.split_first().filter(|(program, _)| !program.is_empty())
        else {
            bail!("must start with a program")
        };
        let program = Path::new(program);
        let program = if program.components().count() > 1 {
            absolute(program, base)
        } else {
            program.to_owned()
        };
        Ok(Argv { program, arguments: arguments.to_vec() })
    }
}

/// How the operator says that a target is restarted.
#[derive(Clone, Debug, Default)]
pub(crate) struct Commands {
    pub restart: Option<Argv>,
    pub start: Option<Argv>,
    pub cwd: Option<PathBuf>,
    pub env: BTreeMap<String, String>,
}

impl Commands {
    pub(crate) fn has_any(&self) -> bool {
        self.restart.is_some() || self.start.is_some()
    }

    /// These, less any command that is `unfit`.
    pub(crate) fn without(&self, unfit: fn(&Argv) -> bool) -> Commands {
        let fit = |command: &Option<Argv>| command.clone().filter(|argv| !unfit(argv));
        Commands { restart: fit(&self.restart), start: fit(&self.start), ..self.clone() }
    }

    /// One of the target's commands, with its folder and its variables.
    pub(crate) fn launch(&self, argv: &Argv) -> Result<Launch> {
        let path = self.env.get("PATH").map(OsStr::new);
        let program = find_program(&argv.program, path)
            .with_context(|| format!("`{}` was not found", argv.program.display()))?;
        Ok(self.launch_found(program, &argv.arguments))
    }

    pub(crate) fn launch_found(&self, program: PathBuf, arguments: &[String]) -> Launch {
        Launch {
            argv: std::iter::once(program.into()).chain(arguments.iter().map(Into::into)).collect(),
            cwd: self.cwd.clone(),
            env: self.env.iter().map(|(name, value)| (name.clone(), value.into())).collect(),
            ..Launch::default()
        }
    }
}
