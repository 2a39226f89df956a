//! The log: text or JSON lines on standard error.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::args::{LogFormat, LogLevel};

pub(super) fn start(format: LogFormat, level: LogLevel) {
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    // Below warnings, the libraries log each request, and may quote it.
    let targets =
        Targets::new().with_default(Level::WARN.min(level)).with_target("readiness", level);
    // Reporting a failed write would panic when standard error is closed or its disk is full.
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    // This fails only if there is a subscriber already, and that one will do.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(lines).with(targets),
    );
}
