//! The commands and settings.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use readiness_api::internal::AUDIENCE;
use readiness_probes::generate::Document;
use readiness_probes::{GatewayKind, Home, default_state_dir, duration, path};

use super::check_flags::CheckFlags;

const AFTER_HELP: &str = "\
Secrets come from the environment, each also as NAME_FILE:
  READINESS_TOKEN       a static bearer token, of 16 characters or more
  READINESS_JWT_SECRET  signs and verifies JWTs, in place of the secret in the state folder

Examples:
  readiness-server --home /srv/hermes --listen 0.0.0.0:8641
  readiness-server --gateway openclaw
  curl -H \"Authorization: Bearer $(readiness-server token)\" 127.0.0.1:8641/health/detailed
  readiness-server check";

/// Says how an AI-agent gateway is, over HTTP. With no command, it serves.
#[derive(Parser)]
#[command(name = "readiness-server", version, after_help = AFTER_HELP, args_override_self = true)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: Option<Command>,
    #[command(flatten)]
    pub(super) common: Common,
    #[command(flatten)]
    pub(super) serving: Serving,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Print a JWT for the authenticated routes
    Token {
        /// How long it lasts: 90s, 5m, 7d, or plain seconds
        #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = positive_duration)]
        ttl: Duration,
        /// Who it is for
        #[arg(long, value_name = "NAME", default_value = "operator")]
        subject: String,
    },
    /// Print a link that opens the status page signed in. It works once, within 10 minutes
    Link,
    /// Check the gateway once, with no HTTP. Exits 0 if well or stopped on purpose, 1 if degraded, 2 if down, 3 if it can't tell
    Check {
        /// Print the body of /health/detailed
        #[arg(long)]
        json: bool,
    },
    /// Ask the running sidecar. Exits 0 on a 200, else 1
    Healthcheck {
        /// An open route, such as /health or /readyz
        #[arg(default_value = "/livez")]
        route: String,
    },
    /// Print the man page, or completions for a shell
    #[command(hide = true)]
    Generate { document: Document },
}

#[derive(Args)]
pub(super) struct Common {
    /// The gateway's home folder [default: HERMES_HOME or ~/.hermes, else OPENCLAW_STATE_DIR or ~/.openclaw]
    #[arg(long, global = true, value_name = "DIR")]
    pub(super) home: Option<PathBuf>,
    /// The kind of gateway [default: the one whose files are in the home, else Hermes]
    #[arg(long, global = true, env = "READINESS_GATEWAY", value_name = "KIND")]
    #[arg(ignore_case = true, value_parser = gateway_kind())]
    gateway: Option<GatewayKind>,
    /// Where the JWT secret and the history are kept [default: ~/.local/state/readiness]
    #[arg(long, global = true, env = "READINESS_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// The sidecar's IP address and port, or a port on loopback
    #[arg(long, global = true, env = "READINESS_LISTEN", value_name = "ADDRESS")]
    #[arg(default_value = "127.0.0.1:8641", value_parser = address)]
    pub(super) listen: SocketAddr,
    /// Read a gateway's status file instead of probing a home
    #[arg(long, global = true, env = "READINESS_STATUS_FILE", value_name = "FILE")]
    pub(super) status_file: Option<PathBuf>,
    #[command(flatten)]
    pub(super) checks: CheckFlags,
    /// The form of the log on standard error
    #[arg(long, global = true, env = "READINESS_LOG_FORMAT", value_name = "FORMAT")]
    #[arg(default_value = "text", ignore_case = true)]
    pub(super) log_format: LogFormat,
    /// The least grave lines to log
    #[arg(long, global = true, env = "READINESS_LOG_LEVEL", value_name = "LEVEL")]
    #[arg(default_value = "info", ignore_case = true)]
    pub(super) log_level: LogLevel,
}

impl Common {
    pub(super) fn home(&self) -> Home {
        match (self.gateway, &self.home) {
            (Some(kind), Some(path)) => kind.home(path),
            (Some(kind), None) => kind.default_home(),
            (None, Some(path)) => Home::new(path).recognised(),
            (None, None) => Home::by_default(),
        }
    }

    pub(super) fn state_dir(&self) -> PathBuf {
        self.state_dir.clone().map_or_else(default_state_dir, path::native)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Serving")]
pub(super) struct Serving {
    /// Accept RS256, ES256 and EdDSA JWTs for the public keys in this PEM or JWKS file
    #[arg(long, env = "READINESS_JWT_PUBLIC_KEY_FILE", value_name = "FILE")]
    pub(super) jwt_public_key_file: Option<PathBuf>,
    #[arg(help = format!("The `aud` that those JWTs must have [default: {AUDIENCE}]"))]
    #[arg(long, env = "READINESS_JWT_AUDIENCE", value_name = "NAME")]
    pub(super) jwt_audience: Option<String>,
    /// The `iss` that those JWTs must have [default: any issuer]
    #[arg(long, env = "READINESS_JWT_ISSUER", value_name = "NAME")]
    pub(super) jwt_issuer: Option<String>,
    /// When the gateway's API_SERVER_KEY, which can run the agent, is also a bearer here
    #[arg(long, env = "READINESS_ACCEPT_GATEWAY_KEY", value_name = "WHEN")]
    #[arg(default_value = "loopback", ignore_case = true)]
    pub(super) accept_gateway_key: When,
    /// The prober's state folder, for /fleet [default: the sidecar's own]
    #[arg(long, env = "READINESS_PROBER_STATE_DIR", value_name = "DIR")]
    pub(super) prober_state_dir: Option<PathBuf>,
    /// Serve only the prober's fleet, and watch no gateway. /health and /readyz then say whether the prober runs
    #[arg(long, env = "READINESS_FLEET_ONLY", value_parser = BoolishValueParser::new())]
    pub(super) fleet_only: bool,
    /// Past this many, or near the descriptor limit, the longest idle connection is closed
    #[arg(long, env = "READINESS_MAX_CONNECTIONS", value_name = "COUNT")]
    #[arg(default_value = "1024", value_parser = connection_count)]
    pub(super) max_connections: usize,
    /// Close a connection that goes this long without a whole request
    #[arg(long, env = "READINESS_IDLE_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "10s", value_parser = positive_duration)]
    pub(super) idle_timeout: Duration,
    /// Only show that this program could serve. A running sidecar asks that of its successor
    #[arg(long, hide = true)]
    pub(super) trial: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum LogLevel {
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum When {
    Loopback,
    Always,
    Never,
}

impl When {
    pub(super) fn holds_on(self, listen: SocketAddr) -> bool {
        self == Self::Always || (self == Self::Loopback && listen.ip().is_loopback())
    }
}

fn gateway_kind() -> impl TypedValueParser<Value = GatewayKind> {
    let kinds = || GatewayKind::ALL.iter().copied();
    PossibleValuesParser::new(kinds().map(GatewayKind::name)).map(move |name| {
        kinds().find(|it| it.name().eq_ignore_ascii_case(&name)).unwrap_or_default()
    })
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim();
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
    port.map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or_else(|_| text.parse())
        .map_err(|_| "write an IP address and a port, such as 127.0.0.1:8641 or 0.0.0.0:8641")
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    match duration::parse(text) {
        Ok(Duration::ZERO) => Err("it must be more than zero".into()),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

fn connection_count(text: &str) -> Result<usize, &'static str> {
    let number = text.trim().parse().ok();
    number.filter(|it| (1..=65_536).contains(it)).ok_or("write a whole number from 1 to 65536")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn off_loopback_the_gateways_key_needs_an_opt_in() {
        for (listen, loopback) in [
            ("8641", true),
            ("localhost:8641", true),
            ("[::1]:8641", true),
            ("0.0.0.0:8641", false),
            ("[::]:8641", false),
            ("192.0.2.1:8641", false),
        ] {
            let holds = [When::Loopback, When::Always, When::Never]
                .map(|when| when.holds_on(address(listen).unwrap()));
            assert_eq!(holds, [loopback, true, false], "{listen}");
        }
    }
}
