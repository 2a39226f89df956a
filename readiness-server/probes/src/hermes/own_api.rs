//! The live gateway's own API, for a caller that will send it the key.

use std::net::SocketAddr;

use secrecy::SecretString;

use super::presence::ProcessFinder;
use crate::presence::Finder;
use crate::{ApiSettings, Home, process};

/// An address that was just seen to be the gateway's, and the key in its home.
#[derive(Debug)]
pub struct OwnApi {
    /// Where it listens.
    pub address: SocketAddr,
    /// This can run the agent, so find the API afresh for each request.
    pub key: SecretString,
}

/// Why there is no API to send the key to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoApi {
    /// No process is alive.
    #[error("the gateway is not running")]
    NotRunning,
    /// The home has no key that Hermes would accept.
    #[error("the gateway has no API, since its home has no usable API_SERVER_KEY")]
    NoKey,
    /// Nothing listens at its address, or something else does.
    #[error("the gateway does not listen where its settings say, or has a network of its own")]
    NotListening,
}

impl OwnApi {
    /// Reads the home's settings, and checks whose socket is at their address.
    pub fn find(home: &Home) -> Result<OwnApi, NoApi> {
        let (gateway, settings) = (ProcessFinder::new(home).find(), ApiSettings::read(home));
        let key = settings.key.clone().ok_or(NoApi::NoKey)?;
        if !gateway.presence.exists() {
            return Err(NoApi::NotRunning);
        }
        let is_own = |address: &SocketAddr| {
            super::api::may_have_api(&gateway)
                && process::own_listener(*address, None, gateway.visible_pid(), gateway.user)
                    .is_some()
        };
        Ok(OwnApi { address: settings.address().filter(is_own).ok_or(NoApi::NotListening)?, key })
    }
}
