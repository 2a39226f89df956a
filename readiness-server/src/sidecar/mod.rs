//! The `readiness-server` program. It is no part of the library's API.

mod args;
mod check;
mod check_flags;
mod connections;
mod fleet_file;
mod fleet_only;
mod healthcheck;
mod history_file;
mod logging;
mod os;
#[cfg(test)]
mod reference;
mod secrets;
mod serve;
mod source;
mod status_file;
mod upgrade;
mod usage;
mod usage_file;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::CommandFactory;
use readiness_probes::token::{self, TokenError};
use secrecy::SecretString;

use self::args::{Cli, Command, Common, LogLevel};

/// Bad usage, a bad setting, or nothing could be checked.
const EXIT_CANNOT: u8 = 3;

/// Why the program gives up, in one line for a person.
#[derive(Debug)]
struct Failure(String);

impl Failure {
    /// For `map_err`: says what could not be done, then why.
    fn to<E: std::fmt::Display>(what: &str) -> impl FnOnce(E) -> Self {
        move |error| Self(format!("cannot {what}: {error}"))
    }
}

/// Runs the program.
pub fn main() -> ExitCode {
    run().unwrap_or_else(|Failure(message)| {
        print_error(&message);
        ExitCode::from(EXIT_CANNOT)
    })
}

fn run() -> Result<ExitCode, Failure> {
    let cli = usage::parse()?;
    let warnings = usage::check_variables()?;
    // A single check prints its verdicts itself, and wants only their causes from the log.
    let level = match (&cli.command, cli.common.log_level) {
        _ if cli.serving.trial => LogLevel::Error,
        (Some(_), LogLevel::Info) => LogLevel::Warn,
        (_, level) => level,
    };
    logging::start(cli.common.log_format, level);
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    // One thread is enough, since no request waits on anything. The probes have their own.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Failure::to("start"))?;
    let outcome = runtime.block_on(async {
        match cli.command {
            None if cli.serving.trial => serve::trial(&cli.common, &cli.serving).await,
            None => serve::run(&cli.common, &cli.serving).await,
            Some(Command::Token { ttl, subject }) => print_token(&cli.common, &subject, ttl),
            Some(Command::Link) => print_link(&cli.common),
            Some(Command::Check { json }) => check::run(&cli.common, json).await,
            Some(Command::Healthcheck { route }) => {
                Ok(healthcheck::run(cli.common.listen, &route).await)
            }
            Some(Command::Generate { document }) => {
                let text = document.of("readiness-server", &Cli::command());
                print(&text.map_err(Failure::to("generate it"))?)?;
                Ok(ExitCode::SUCCESS)
            }
        }
    });
    // A probe that is stuck on I/O must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn print_token(common: &Common, subject: &str, ttl: Duration) -> Result<ExitCode, Failure> {
    print_signed(common, |secret| token::mint(secret, subject, ttl))
}

fn print_link(common: &Common) -> Result<ExitCode, Failure> {
    let base = format!("http://{}", readiness_probes::http::reachable(common.listen));
    print_signed(common, |secret| token::sign_in_link(secret, &base))
}

fn print_signed(
    common: &Common,
    sign: impl FnOnce(&SecretString) -> Result<String, TokenError>,
) -> Result<ExitCode, Failure> {
    let signed = token::signing_secret_or_create(&common.state_dir()).and_then(|it| sign(&it));
    print(&signed.map_err(|error| Failure(error.to_string()))?)?;
    Ok(ExitCode::SUCCESS)
}

/// A reader that has gone, as `head` does, is no failure.
fn print(line: &str) -> Result<(), Failure> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::to("print")(error)),
        _ => Ok(()),
    }
}

fn print_error(message: &str) {
    // With standard error gone, the exit code is all that can be said.
    let _ = writeln!(io::stderr(), "readiness-server: {message}");
}
