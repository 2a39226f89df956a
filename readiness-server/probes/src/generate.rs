//! Shell completions and man pages, made from a program's own definition of its command line.

use std::io::{self, Write};

use clap::{Command, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

/// What a program's hidden `generate` command prints.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Document {
    /// The man page
    Man,
    /// Completions for Bash
    Bash,
    /// Completions for Zsh
    Zsh,
    /// Completions for fish
    Fish,
    /// Completions for PowerShell
    Powershell,
}

impl Document {
    /// Its text, for `program`, which is installed as `name`.
    pub fn of(self, name: &'static str, program: &Command) -> io::Result<String> {
        let mut text = Vec::new();
        let mut complete = |shell| {
            clap_complete::generate(shell, &mut offered(name, program), name, &mut text);
        };
        match self {
            Self::Bash => complete(Shell::Bash),
            Self::Zsh => complete(Shell::Zsh),
            Self::Fish => complete(Shell::Fish),
            Self::Powershell => complete(Shell::PowerShell),
            Self::Man => man_page(program, &mut text)?,
        }
        Ok(String::from_utf8_lossy(&text).trim_end().to_owned())
    }
}

fn visible_commands(program: &Command) -> impl Iterator<Item = &Command> {
    program.get_subcommands().filter(|command| !command.is_hide_set())
}

/// The program without its hidden commands, which `clap_complete` would offer too.
fn offered(name: &'static str, program: &Command) -> Command {
    Command::new(name)
        .version(env!("CARGO_PKG_VERSION"))
        .args(program.get_arguments())
        .subcommands(visible_commands(program))
}

/// One page for the whole program. `clap_mangen` alone makes one for each command, and runs the
/// lines of the examples together.
fn man_page(program: &Command, out: &mut dyn Write) -> io::Result<()> {
    let page = Man::new(program.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;

    writeln!(out, ".SH COMMANDS")?;
    for command in visible_commands(program) {
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        Roff::new().control("SS", [command.get_name()]).text([roman(about)]).to_writer(out)?;
        let mut options = Vec::new();
        Man::new(command.clone().disable_help_flag(true)).render_options_section(&mut options)?;
        let options = String::from_utf8_lossy(&options);
        for line in options.lines().filter(|line| !line.starts_with(".SH")) {
            writeln!(out, "{line}")?;
        }
    }

    let mut notes = Roff::new();
    notes.control("SH", ["NOTES"]).control("nf", []);
    for line in program.get_after_help().map(ToString::to_string).unwrap_or_default().lines() {
        notes.text([roman(line)]);
    }
    notes.control("fi", []).to_writer(out)
}
