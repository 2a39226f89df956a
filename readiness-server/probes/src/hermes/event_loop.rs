//! The sockets that the gateway's event loop serves. An answer on one proves that the loop runs.

use std::future::pending;
use std::io::{self, ErrorKind};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::presence::Gateway;
use crate::probe::Setup;
use crate::probe::api::Contact;
use crate::process::Identity;
use crate::{Home, files};

/// With the wait between two questions and a sampler's round, this shows a blocked loop within 15 s.
const SAMPLER_TIMEOUT: Duration = Duration::from_millis(3500);
const IDENTIFY: &[u8] = b"{\"verb\": \"identify\", \"protocol\": 1}\n";

/// Asks the loop's own socket. The control socket is asked only if that one is missing or slow, so a healthy
/// gateway gets one question.
pub(super) async fn ask(setup: &Setup, gateway: &Gateway) -> Contact {
    let Some(process) = gateway.presence.identity else { return Contact::None };
    let limit = setup.options.api_timeout;
    let limit = if setup.once { limit } else { limit.min(SAMPLER_TIMEOUT) };
    let tick = async {
        // A port is the gateway's only in its own network.
        match gateway.loop_port.filter(|_| gateway.presence.visible) {
            Some(port) => hear(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await, b"").await,
            None => hear(connect(tick_socket(&setup.home, process.pid)).await, b"").await,
        }
    };
    let control = || async { hear(connect(control_socket(&setup.home)).await, IDENTIFY).await };
    let second_opinion = async {
        sleep(limit / 2).await;
        if !control().await {
            pending().await
        }
    };
    let either = async {
        tokio::select! {
            is_there = tick => is_there || control().await,
            () = second_opinion => true,
        }
    };
    match timeout(limit, either).await {
        Ok(true) => Contact::Answering,
        Ok(false) => Contact::None,
        Err(_) => Contact::LoopBlocked,
    }
}

/// True at an answer, and false if there is nobody to ask. It never returns while a listener is silent.
async fn hear(connected: io::Result<impl AsyncRead + AsyncWrite + Unpin>, question: &[u8]) -> bool {
    match connected {
        Ok(mut stream) => {
            stream.write_all(question).await.is_ok() && stream.read_u8().await.is_ok()
        }
        // The queue of connections that it has yet to accept is full.
        Err(error) if error.kind() == ErrorKind::WouldBlock => pending().await,
        Err(_) => false,
    }
}

pub(super) fn tick_socket(home: &Home, pid: u32) -> PathBuf {
    home.join(format!("state/gateway.loop-tick.{pid}.sock"))
}

/// Whether a process still has the socket that it made, if there is one. A datagram is refused in another way by a
/// stream that someone has open, so this makes no connection, and a frozen process shows too.
#[cfg(unix)]
pub(super) fn has_socket_open(home: &Home, process: Identity) -> Option<bool> {
    let path = tick_socket(home, process.pid);
    // In a container, an earlier process may have had the same pid.
    let made = crate::clock::modified(&path.symlink_metadata().ok()?);
    crate::process::started_at(process).filter(|at| *at - Duration::from_millis(100) <= made)?;
    let refusal = std::os::unix::net::UnixDatagram::unbound().ok()?.connect(path).err()?;
    match rustix::io::Errno::from_io_error(&refusal)? {
        rustix::io::Errno::PROTOTYPE => Some(true),
        rustix::io::Errno::CONNREFUSED => Some(false),
        _ => None,
    }
}

#[cfg(not(unix))]
pub(super) fn has_socket_open(_: &Home, _: Identity) -> Option<bool> {
    None
}

/// In a home whose path is too long for a socket, a file says where the socket is.
fn control_socket(home: &Home) -> PathBuf {
    let named = files::read_text(&home.join("gateway.sock.path"), 1024).unwrap_or_default();
    let named = PathBuf::from(named.trim());
    let name = named.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    if name.starts_with("hermes-gw-") { named } else { home.join("gateway.sock") }
}

#[cfg(unix)]
async fn connect(path: PathBuf) -> io::Result<tokio::net::UnixStream> {
    tokio::net::UnixStream::connect(path).await
}

#[cfg(not(unix))]
async fn connect(_: PathBuf) -> io::Result<TcpStream> {
    Err(ErrorKind::Unsupported.into())
}
