//! A program's commands and flags, in the words of its `--help`. A command has only the first clause.

use std::collections::BTreeSet;

use clap::{Arg, ArgAction, Command};

use crate::{keep, one_of, table, with_note};

/// Keeps the program's two tables in the reference. Each of the `notes` is for [`with_note`], after the command or
/// the flag that it is about. A hidden command, and the program with no command, have a row only if they have a note.
pub fn command_line(program: &Command, notes: &[(&str, &str)]) {
    let name = program.get_name();
    let mut unused = BTreeSet::from_iter(notes.iter().map(|it| it.0));
    let mut noted = |key: &str, text: String| {
        unused.remove(key);
        notes.iter().filter(|it| it.0 == key).fold(text, |text, it| with_note(text, it.1))
    };
    let mut commands = Vec::new();
    for (path, command) in with_subcommands(String::new(), program) {
        let is_shown = !path.is_empty() && !command.is_hide_set();
        if (is_shown && !command.is_subcommand_required_set())
            || notes.iter().any(|it| it.0 == path)
        {
            let own = visible(command).filter(|_| !path.is_empty());
            let mut own = Vec::from_iter(own);
            own.sort_by_key(|it| (it.is_last_set(), !it.is_positional()));
            let usage = [name.into(), path.clone()].into_iter().chain(own.into_iter().map(usage));
            let about = command.get_about().unwrap().to_string();
            let gist =
                [". ", "; ", ": "].iter().fold(&*about, |it, end| it.split(end).next().unwrap());
            let about = marked(gist) + ".";
            commands.push(vec![
                format!("`{}`", Vec::from_iter(usage).join(" ").trim()),
                noted(&path, about),
            ]);
        }
    }
    let flags = Vec::from_iter(visible(program).map(|flag| {
        let long = format!("--{}", flag.get_long().unwrap());
        let short = flag.get_short().map(|it| format!(", `-{it}`")).unwrap_or_default();
        let (help, default) = help_and_default(flag);
        let values = flag.get_possible_values();
        let choices = match flag.get_action().takes_values() && !values.is_empty() {
            true => format!(": {}", one_of(values.iter().map(|it| it.get_name()))),
            false => String::new(),
        };
        vec![
            format!("`{long}`{short}"),
            one_of(flag.get_env().and_then(|it| it.to_str())),
            if default.contains(' ') {
                marked(&default)
            } else {
                one_of(Some(default).filter(|it| !it.is_empty()))
            },
            noted(&long, format!("{}{choices}.", marked(&help))),
        ]
    }));
    assert!(unused.is_empty(), "{name} has no command or flag for the notes on {unused:?}");
    let commands = table(&["command", "what it does"], commands);
    let flags = table(&["flag", "variable", "default", "meaning"], flags);
    keep("reference.md", name, [("commands", commands), ("flags", flags)]);
}

fn with_subcommands(path: String, command: &Command) -> Vec<(String, &Command)> {
    let below = command.get_subcommands();
    let below = below
        .flat_map(|it| with_subcommands(format!("{path} {}", it.get_name()).trim().into(), it));
    [(path.clone(), command)].into_iter().chain(below).collect()
}

fn visible(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|it| !it.is_hide_set())
}

/// Such as `[--ttl 30d]`, with the default in place of the value's name.
fn usage(argument: &Arg) -> String {
    let (_, default) = help_and_default(argument);
    let value = match argument.get_value_names() {
        _ if !argument.get_action().takes_values() => String::new(),
        Some([name, ..])
            if argument.is_positional() || default.is_empty() || default.contains(' ') =>
        {
            name.to_string()
        }
        _ => default,
    };
    let flag = argument
        .get_short()
        .map(|it| format!("-{it}"))
        .or(argument.get_long().map(|it| format!("--{it}")));
    let words = match flag {
        Some(flag) => format!("{flag} {value}").trim().into(),
        None if argument.is_last_set() => format!("-- {value}"),
        None if matches!(argument.get_action(), ArgAction::Append) => format!("{value}..."),
        None => value,
    };
    if argument.is_required_set() { words } else { format!("[{words}]") }
}

/// A default that clap does not apply is in words at the end of the help.
fn help_and_default(argument: &Arg) -> (String, String) {
    let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    match help.split_once(" [default: ") {
        Some((help, default)) => (help.into(), default.trim_end_matches(']').into()),
        None => {
            (help, argument.get_default_values().iter().map(|it| it.to_string_lossy()).collect())
        }
    }
}

/// Puts the flags, variables, paths and addresses of plain text in backticks.
fn marked(text: &str) -> String {
    let mark = |word: &str| {
        let (core, end) = word.split_at(word.trim_end_matches([',', '.', ';']).len());
        let is_code =
            (core.starts_with(['-', '.']) || core.contains(['/', '_'])) && !core.contains('`');
        if is_code { format!("`{core}`{end}") } else { word.into() }
    };
    Vec::from_iter(text.split(' ').map(mark)).join(" ")
}
