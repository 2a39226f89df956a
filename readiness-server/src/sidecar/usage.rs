//! Reads the command line and the environment, and words each mistake in one line.
//!
//! No value is ever quoted back, since a secret may have been typed in its place.

use std::error::Error as _;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, CommandFactory, FromArgMatches};

use super::Failure;
use super::args::Cli;

const PREFIX: &str = "READINESS_";
const SECRET_VARIABLES: [&str; 4] = [
    "READINESS_TOKEN",
    "READINESS_TOKEN_FILE",
    "READINESS_JWT_SECRET",
    "READINESS_JWT_SECRET_FILE",
];

/// Exits by itself after `--help` and `--version`.
pub(super) fn parse() -> Result<Cli, Failure> {
    // Compose and systemd pass a variable that has no value as an empty one.
    let mut command = Cli::command().mut_args(|arg| {
        let unset = arg.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
        if unset { arg.env(None) } else { arg.hide_env_values(true) }
    });
    let matches = command.try_get_matches_from_mut(std::env::args_os());
    matches.and_then(|matches| Cli::from_arg_matches(&matches)).map_err(|error| {
        if !error.use_stderr() {
            error.exit();
        }
        Failure(explain(&error, &command))
    })
}

fn explain(error: &clap::Error, command: &clap::Command) -> String {
    let context = |kind| error.get(kind).map(ToString::to_string).filter(|text| !text.is_empty());
    let given = context(ContextKind::InvalidArg).unwrap_or_default();
    let flag = given.split([' ', '=']).next().unwrap_or_default();
    let hint =
        |kind| context(kind).map_or("see --help".into(), |right| format!("did you mean {right}?"));
    match error.kind() {
        ErrorKind::UnknownArgument if flag.contains("token") || flag.contains("secret") => {
            "secrets are not flags, which every user can see; set READINESS_TOKEN or READINESS_JWT_SECRET"
                .into()
        }
        ErrorKind::UnknownArgument if looks_like_a_flag(flag) => {
            format!("{flag} is not a flag here; {}", hint(ContextKind::SuggestedArg))
        }
        ErrorKind::UnknownArgument => "there is an argument too many; see --help".into(),
        ErrorKind::InvalidSubcommand => {
            format!("no such command; {}", hint(ContextKind::SuggestedSubcommand))
        }
        ErrorKind::InvalidValue | ErrorKind::ValueValidation => {
            let cause = (error.source().map(ToString::to_string))
                .or_else(|| Some(format!("choose from {}", context(ContextKind::ValidValue)?)))
                .unwrap_or("it needs a value".into());
            format!("{} is wrong: {cause}", setting_name(flag, command))
        }
        ErrorKind::TooManyValues => format!("{flag} takes no value"),
        kind => format!("{}; see --help", kind.as_str().unwrap_or("bad usage")),
    }
}

fn looks_like_a_flag(text: &str) -> bool {
    text.starts_with('-')
        && text.len() < 32
        && text.bytes().all(|b| b == b'-' || b == b'_' || b.is_ascii_alphabetic())
}

/// The flag, or its variable if that is where the value came from.
fn setting_name(flag: &str, command: &clap::Command) -> String {
    let typed =
        std::env::args_os().any(|arg| arg.to_string_lossy().split('=').next() == Some(flag));
    let arg = command.get_arguments().find(|arg| arg.get_long() == flag.strip_prefix("--"));
    let variable = arg.and_then(Arg::get_env).filter(|_| !typed);
    variable.map_or(flag.into(), |name| name.to_string_lossy().into_owned())
}

/// Refuses a variable that is a slip of the keyboard from a setting, and gives a warning for each
/// other unknown one. Those can't be fatal: a prober's config may name any variable.
pub(super) fn check_variables() -> Result<Vec<String>, Failure> {
    let command = Cli::command();
    let settings = command.get_arguments().filter_map(|arg| arg.get_env()?.to_str());
    let known: Vec<&str> = settings.chain(SECRET_VARIABLES).collect();
    let set: Vec<String> =
        std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
    review(&set, &known)
}

fn review(set: &[String], known: &[&str]) -> Result<Vec<String>, Failure> {
    let mut warnings = Vec::new();
    for name in set.iter().filter(|name| !known.contains(&name.as_str())) {
        let upper = name.to_ascii_uppercase();
        let distance = |right: &str| strsim::damerau_levenshtein(&upper, right);
        let Some(nearest) = known.iter().copied().min_by_key(|right| distance(right)) else {
            break;
        };
        // READINESS_TOKEN_2 is a second token, not a slip.
        let extends = upper.strip_prefix(nearest).is_some_and(|rest| rest.starts_with('_'));
        if distance(nearest) <= 2 && !extends && !set.iter().any(|other| other == nearest) {
            return Err(Failure(format!("{name} is not a setting; did you mean {nearest}?")));
        }
        if name.starts_with(PREFIX) && !is_from_kubernetes(name, set) {
            warnings
                .push(format!("{name} is not a setting and is ignored; the nearest is {nearest}"));
        }
    }
    Ok(warnings)
}

/// A Service called `readiness-x` gives each pod `READINESS_X_SERVICE_HOST`, `READINESS_X_PORT` and more.
fn is_from_kubernetes(name: &str, set: &[String]) -> bool {
    let mut services = set.iter().filter_map(|other| other.strip_suffix("SERVICE_HOST"));
    services.any(|service| {
        name.strip_prefix(service)
            .is_some_and(|it| it.starts_with("SERVICE_") || it.starts_with("PORT"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn review_of(set: &[&str]) -> Result<usize, String> {
        let set: Vec<String> = set.iter().map(ToString::to_string).collect();
        let known = ["READINESS_LISTEN", "READINESS_TOKEN", "READINESS_TOKEN_FILE"];
        review(&set, &known).map(|warnings| warnings.len()).map_err(|failure| failure.0)
    }

    #[test]
    fn a_slip_is_refused_and_names_the_setting() {
        for slip in
            ["READINESS_LISTNE", "READYNESS_LISTEN", "readiness_listen", "READINESS_LISTENS"]
        {
            assert!(review_of(&[slip]).unwrap_err().ends_with("mean READINESS_LISTEN?"), "{slip}");
        }
    }

    #[test]
    fn variables_of_other_programs_do_not_stop_the_sidecar() {
        assert_eq!(review_of(&["PATH", "READINESS_LISTEN"]), Ok(0));
        assert_eq!(review_of(&["READINESS_TOKEN_2", "READINESS_PORT"]), Ok(2));
        let pod = ["READINESS_SERVICE_HOST", "READINESS_PORT", "READINESS_PORT_8641_TCP_ADDR"];
        assert_eq!(review_of(&pod), Ok(0));
    }
}
