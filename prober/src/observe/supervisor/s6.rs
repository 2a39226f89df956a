//! An s6 service, as in Hermes's own image.

use std::path::Path;

use anyhow::Result;
use readiness_probes::Home;

use super::{QUERY_LIMIT, Standing};
use crate::act::Levers;
use crate::config::{Manager, Service};
use crate::system::command::Launch;

/// The image has a service for each profile of the home at /opt/data.
pub(crate) fn service_of(home: &Home) -> Option<Service> {
    let below = home.path().strip_prefix("/opt/data").ok()?;
    let profile = if below.as_os_str().is_empty() {
        "default"
    } else {
        below.strip_prefix("profiles").ok()?.to_str()?
    };
    let name = format!("/run/service/gateway-{profile}");
    Path::new(&name).is_dir().then_some(Service { manager: Manager::S6, name })
}

pub(super) async fn ask(folder: &str) -> Result<(Standing, Levers)> {
    let wanted_up = Launch::of("s6-svstat", &["-o", "wantedup", folder])?
        .output(QUERY_LIMIT)
        .await?
        .success()?;
    let standing =
        if wanted_up.trim() == "false" { Standing::ToldToStop } else { Standing::Running };
    let (restart, start) =
        (Launch::of("s6-svc", &["-tu", folder])?, Launch::of("s6-svc", &["-u", folder])?);
    Ok((standing, Levers { restart: Some(restart), start: Some(start), ..Levers::default() }))
}
