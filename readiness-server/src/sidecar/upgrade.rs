//! Moves to a new program in the same process. The listener goes along as standard input, so no client is refused.

use std::net::SocketAddr;

use readiness_probes::program::{Installed, Successor};
use tokio::net::TcpListener;

pub(super) struct Upgrade {
    successor: Option<Successor>,
    /// What was last logged.
    fault: Option<String>,
}

impl Upgrade {
    pub(super) fn watch() -> Self {
        Self { successor: Successor::watch(), fault: None }
    }

    /// Resolves when a new program has passed its trial.
    pub(super) async fn ready(&mut self) {
        while let Some(successor) = &mut self.successor {
            match successor.next().await {
                Installed::Ready => return,
                other => self.note(other),
            }
        }
        std::future::pending().await
    }

    /// Returns only if it fails.
    pub(super) fn hand_over(&mut self, listener: &TcpListener) {
        let Some(successor) = &self.successor else { return };
        tracing::info!("moving to the new program");
        self.note(match socket::as_input(listener) {
            Ok(input) => successor.take_over(input),
            Err(error) => Installed::Unfit(format!("the listener cannot be passed on: {error}")),
        });
    }

    fn note(&mut self, installed: Installed) {
        let fault = if let Installed::Unfit(fault) = installed { Some(fault) } else { None };
        if let Some(fault) = fault.as_ref().filter(|it| Some(*it) != self.fault.as_ref()) {
            tracing::warn!("the old program goes on serving, since {fault}");
        }
        self.fault = fault;
    }
}

/// The listener that the program before this one has left.
pub(super) fn inherited(wanted: SocketAddr) -> Option<TcpListener> {
    let listener = socket::from_input()?;
    let address = listener.local_addr().ok()?;
    if address.ip() != wanted.ip() || ![0, address.port()].contains(&wanted.port()) {
        return None;
    }
    listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)).ok()
}

#[cfg(unix)]
mod socket {
    use std::io;
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::{AsFd, OwnedFd};
    use std::process::Stdio;

    pub(super) fn as_input(listener: &impl AsFd) -> io::Result<Stdio> {
        listener.as_fd().try_clone_to_owned().map(Stdio::from)
    }

    pub(super) fn from_input() -> Option<TcpListener> {
        let input = TcpStream::from(io::stdin().as_fd().try_clone_to_owned().ok()?);
        let has_no_peer =
            input.peer_addr().is_err_and(|it| it.kind() == io::ErrorKind::NotConnected);
        has_no_peer.then(|| OwnedFd::from(input).into())
    }
}

#[cfg(not(unix))]
mod socket {
    pub(super) fn as_input<T>(_: &T) -> std::io::Result<std::process::Stdio> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    pub(super) fn from_input() -> Option<std::net::TcpListener> {
        None
    }
}
