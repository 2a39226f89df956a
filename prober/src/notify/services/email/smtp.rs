//! A mail server: how to reach it, and what its failures mean.

use std::error::Error as _;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::Result;
use lettre::Address;
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::ClientId;
use secrecy::ExposeSecret;
use tokio::time::timeout;

use crate::notify::services::{Refusals, resolve_secret};
use crate::settings::{Fields, Secret};
use crate::sys::console::one_line;
use crate::sys::http::{SERVICE_TIMEOUT, ServiceError, names_this_machine};

const QUIT_TIMEOUT: Duration = Duration::from_secs(1);
const TLS_PORT: u16 = 465;
/// The enhanced status with which Gmail says that the day's quota is used up.
const OVER_QUOTA: &str = "5.4.5 ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Encryption {
    StartTls,
    Tls,
    None,
}

const ENCRYPTIONS: &[(&str, Encryption)] =
    &[("starttls", Encryption::StartTls), ("tls", Encryption::Tls), ("none", Encryption::None)];

#[derive(Debug)]
pub(super) struct Server {
    host: String,
    port: u16,
    encryption: Encryption,
    login: Option<(String, Secret)>,
}

/// A connection on which the server has taken the sender, and at least one recipient.
pub(super) struct Session {
    connection: AsyncSmtpConnection,
    pub refusals: Refusals,
}

impl Server {
    pub(super) fn read(fields: &mut Fields, sender: &Address) -> Result<Server> {
        let host = fields.required::<String>("server")?.trim().to_ascii_lowercase();
        let is_name = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        if host.is_empty() || !(is_name || host.parse::<IpAddr>().is_ok()) {
            return Err(
                fields.error("`server` must be only a host's name; the port goes in `port`")
            );
        }
        let port = match fields.optional::<u32>("port")?.map(u16::try_from) {
            Some(Ok(0) | Err(_)) => return Err(fields.error("`port` must be from 1 to 65535")),
            port => port.and_then(Result::ok),
        };
        let usual = if port == Some(TLS_PORT) { Encryption::Tls } else { Encryption::StartTls };
        let encryption = fields.choice("encryption", ENCRYPTIONS)?.unwrap_or(usual);
        if encryption == Encryption::None && !names_this_machine(&host) {
            return Err(
                fields.error("`encryption` may be \"none\" only for a server on this machine")
            );
        }
        let login = match (fields.optional::<String>("username")?, fields.optional("password")?) {
            (Some(_), None) => return Err(fields.missing("password")),
            (name, password) => password.map(|password| {
                (name.map_or_else(|| sender.to_string(), |name| name.trim().into()), password)
            }),
        };
        let port = port.unwrap_or(match encryption {
            Encryption::StartTls => 587,
            Encryption::Tls => TLS_PORT,
            Encryption::None => 25,
        });
        Ok(Server { host, port, encryption, login })
    }

    pub(super) fn password(&self) -> Option<&Secret> {
        self.login.as_ref().map(|(_, password)| password)
    }

    pub(super) async fn open(
        &self,
        from: &Address,
        to: &[&Address],
    ) -> Result<Session, ServiceError> {
        let mut connection = self.connect(&ClientId::Domain(from.domain().into())).await?;
        if let Some((name, password)) = &self.login {
            let password = resolve_secret("password", password)?.expose_secret().into();
            let credentials = Credentials::new(name.clone(), password);
            step("the login", connection.auth(DEFAULT_MECHANISMS, &credentials)).await?;
        }
        step("the sender", connection.command(Mail::new(Some(from.clone()), Vec::new()))).await?;
        let mut refusals = Refusals::new();
        for &address in to {
            let named = connection.command(Rcpt::new(address.clone(), Vec::new()));
            match step(address.as_ref(), named).await {
                // Without an answer, the next one could not be told from this one's.
                Err(failure @ ServiceError::Transient(_)) => return Err(failure),
                result => refusals.extend(result.err().map(|it| (address.to_string(), it))),
            }
        }
        match refusals.values().next() {
            Some(refusal) if refusals.len() == to.len() => Err(refusal.clone()),
            _ => Ok(Session { connection, refusals }),
        }
    }

    async fn connect(&self, own_name: &ClientId) -> Result<AsyncSmtpConnection, ServiceError> {
        let tls = |wanted| {
            let parameters =
                (self.encryption == wanted).then(|| TlsParameters::new(self.host.clone()));
            parameters.transpose().map_err(|error| failure("TLS", &error))
        };
        let (address, at_once) = ((self.host.as_str(), self.port), tls(Encryption::Tls)?);
        let connecting =
            AsyncSmtpConnection::connect_tokio1(address, None, own_name, at_once, None);
        let mut connection =
            step(&format!("the connection to port {}", self.port), connecting).await?;
        if let Some(parameters) = tls(Encryption::StartTls)? {
            step("STARTTLS", connection.starttls(parameters, own_name)).await?;
        }
        Ok(connection)
    }
}

impl Session {
    pub(super) async fn send(mut self, mail: &[u8]) -> Result<(), ServiceError> {
        step("the message", self.connection.command(Data)).await?;
        let sent = step("the message", self.connection.message(mail)).await;
        self.quit().await;
        sent.map(drop).map_err(|failure| match failure {
            ServiceError::Refused(cause) => ServiceError::Rejected(cause),
            other => other,
        })
    }

    /// How this goes does not matter: a message that was taken must not be sent again.
    pub(super) async fn quit(mut self) {
        let _ = timeout(QUIT_TIMEOUT, self.connection.abort()).await;
    }
}

/// One exchange with the server. An error starts with `what`.
async fn step<T>(
    what: &str,
    exchange: impl Future<Output = Result<T, Error>>,
) -> Result<T, ServiceError> {
    let late = format!("{what}: no answer within {} s", SERVICE_TIMEOUT.as_secs());
    let result =
        timeout(SERVICE_TIMEOUT, exchange).await.map_err(|_| ServiceError::Transient(late))?;
    result.map_err(|error| failure(what, &error))
}

fn failure(what: &str, error: &Error) -> ServiceError {
    let said =
        one_line(&error.source().map_or_else(|| error.to_string(), ToString::to_string), 160);
    let code = error.status().map(|code| format!("SMTP {code}, ")).unwrap_or_default();
    let cause = format!("{what}: {code}{said}");
    if error.is_permanent() && said.starts_with(OVER_QUOTA) {
        ServiceError::over_quota(cause)
    } else if error.is_transient() {
        // A 4xx reply is how a mail server throttles, and it never says for how long.
        ServiceError::RateLimited { cause, wait: None }
    } else if error.is_permanent() || error.is_client() || error.is_tls() {
        ServiceError::Refused(cause)
    } else {
        ServiceError::Transient(cause)
    }
}
