//! `healthcheck`: asks the running sidecar, for an image that has no curl.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use readiness_probes::http::{self, NoReply};

const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn run(address: SocketAddr, route: &str) -> ExitCode {
    let address = http::reachable(address);
    let route = format!("/{}", route.trim().trim_start_matches('/'));
    super::print_error(&match http::get(address, &route, None, TIMEOUT).await {
        Ok((status, _)) if status == 200 => return ExitCode::SUCCESS,
        Ok((status, _)) => format!("the sidecar at {address} answered {status}"),
        Err(NoReply::Failed(error)) if error.is::<hyper::http::Error>() => {
            format!("{route:?} is not a route: {error}")
        }
        Err(NoReply::Timeout) => {
            format!("the sidecar at {address} did not answer in time")
        }
        Err(_) => format!("no sidecar answers at {address}; is it running, with this --listen?"),
    });
    ExitCode::FAILURE
}
