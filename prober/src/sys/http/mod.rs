//! The one HTTP client, for probes and for services such as chats.

mod body;
mod probe;
mod reply;

use std::error::Error;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Method, RequestBuilder, Url};

pub(crate) use self::body::{BodyError, read_body};
pub(crate) use self::probe::{ProbeError, network_catches_up, on_network_thread};
pub(crate) use self::reply::{LONGEST_WAIT, ServiceError, ServiceReply};

pub(crate) const SERVICE_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection pool for each route and scheme, made at its first use. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Http(Arc<[[Pool; 2]; 3]>);

type Pool = OnceLock<Result<Client, String>>;

#[derive(Clone, Copy)]
enum Route {
    /// Direct, and on a new connection each time, so that the listener itself is tested.
    Probe,
    LocalService,
    /// Through the environment's proxy, if there is one.
    RemoteService,
}

impl Http {
    /// A request that tests a target.
    pub(crate) fn probe(
        &self,
        method: Method,
        url: Url,
        timeout: Duration,
    ) -> Result<RequestBuilder, ProbeError> {
        let client = self.client(Route::Probe, &url).map_err(ProbeError::OwnFault)?;
        Ok(client.request(method, url).timeout(timeout))
    }

    /// A request to a service that the prober uses.
    pub(crate) fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, ServiceError> {
        let route = if is_this_machine(&url) { Route::LocalService } else { Route::RemoteService };
        let client = self.client(route, &url).map_err(ServiceError::Refused)?;
        Ok(client.request(method, url).timeout(SERVICE_TIMEOUT))
    }

    fn client(&self, route: Route, url: &Url) -> Result<&Client, String> {
        let https = url.scheme() == "https";
        let client = self.0[route as usize][usize::from(https)].get_or_init(|| {
            // With no redirect, a bearer goes nowhere else.
            let builder = Client::builder().redirect(Policy::none());
            // Loading root certificates is slow, and fails where there are none.
            let builder = if https { builder } else { builder.tls_certs_only([]) };
            let for_services = |builder: ClientBuilder| {
                builder
                    .user_agent(concat!("prober/", env!("CARGO_PKG_VERSION")))
                    .pool_idle_timeout(Duration::from_secs(15))
            };
            let builder = match route {
                Route::Probe => builder
                    .user_agent(concat!("readiness/", env!("CARGO_PKG_VERSION")))
                    .no_proxy()
                    .pool_max_idle_per_host(0),
                Route::LocalService => for_services(builder).no_proxy(),
                Route::RemoteService => for_services(builder),
            };
            builder.build().map_err(|error| root_cause(&error))
        });
        client.as_ref().map_err(|cause| format!("no HTTP client: {cause}"))
    }
}

/// Whether a request to this address cannot leave the machine.
pub(crate) fn is_this_machine(url: &Url) -> bool {
    names_this_machine(url.host_str().unwrap_or_default().trim_matches(['[', ']']))
}

/// The same, for a name in lower case or an IP address.
pub(crate) fn names_this_machine(host: &str) -> bool {
    let address = host.parse().map(|address: IpAddr| address.to_canonical());
    // Servers print 0.0.0.0 as their address, and a request to it stays on this machine.
    host == "localhost" || address.is_ok_and(|it| it.is_loopback() || it.is_unspecified())
}

/// `base` with these segments added to its path, each escaped.
pub(crate) fn with_segments(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(error.source(), |cause| (*cause).source())
}

/// The error's own text holds the address, which may hold a secret. Its causes do not.
fn root_cause(error: &reqwest::Error) -> String {
    causes(error).last().map_or("the request failed".into(), |cause| cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_that_cannot_leave_this_machine_is_on_it() {
        let local = |host| is_this_machine(&format!("http://{host}:80").parse().unwrap());
        let own = ["LocalHost", "127.0.0.2", "[::1]", "0.0.0.0", "[::]", "[::ffff:127.0.0.1]"];
        assert_eq!(own.map(local), [true; 6]);
        assert_eq!(["localhost.example", "192.0.2.1"].map(local), [false; 2]);
    }
}
