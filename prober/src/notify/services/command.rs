//! A local program, which gets the event as a line of JSON on its standard input.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::{Call, Service};
use crate::notify::message::Message;
use crate::settings::{Argv, Commands, Fields, Secret};
use crate::sys::command::{Launch, finish};
use crate::sys::http::{Http, SERVICE_TIMEOUT, ServiceError};
use crate::sys::redact;

#[derive(Debug)]
struct Command {
    argv: Argv,
    surroundings: Commands,
    timeout: Duration,
}

pub(super) fn read(fields: &mut Fields) -> anyhow::Result<Arc<dyn Service>> {
    let command = Command {
        argv: fields.required("command")?,
        surroundings: Commands {
            cwd: fields.optional("cwd")?,
            env: fields.optional("env")?.unwrap_or_default(),
            ..Commands::default()
        },
        timeout: fields.or("timeout", SERVICE_TIMEOUT)?,
    };
    if command.timeout.is_zero() || command.timeout > Duration::from_mins(5) {
        return Err(fields.error("`timeout` must be more than 0, and at most 5m"));
    }
    Ok(Arc::new(command))
}

impl Command {
    fn launch(&self) -> Result<Launch, ServiceError> {
        redact::remember_variables(self.surroundings.env.clone());
        self.surroundings
            .launch(&self.argv)
            .map_err(|cause| ServiceError::Refused(cause.to_string()))
    }
}

impl Service for Command {
    fn secrets(&self) -> Vec<(&'static str, &Secret)> {
        Vec::new()
    }

    fn verify<'a>(&'a self, _: &'a Http) -> Call<'a, &'static str> {
        Box::pin(async { self.launch().map(|_| "its program is there") })
    }

    fn destination(&self) -> Vec<String> {
        let paths = [&self.argv.program].into_iter().chain(&self.surroundings.cwd);
        let variables = self.surroundings.env.iter().map(|(name, value)| format!("{name}={value}"));
        let paths = paths.map(|path| path.display().to_string());
        paths.chain(self.argv.arguments.clone()).chain(variables).collect()
    }

    fn send<'a>(&'a self, _: &'a Http, message: &'a Message) -> Call<'a, ()> {
        Box::pin(async move {
            let (launch, line) = (self.launch()?, format!("{}\n", message.event()));
            let run = async {
                finish(launch.command()?, Some(line.as_bytes()), self.timeout).await?.success()
            };
            run.await.map(drop).map_err(|cause| ServiceError::Transient(format!("{cause:#}")))
        })
    }
}
