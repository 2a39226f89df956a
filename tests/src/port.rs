//! Loopback ports that no other test can take.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::TcpSocket;

/// A reserved loopback port. It refuses connections until a server listens on it, and again after.
///
/// It is bound but not listening, so the kernel gives it to nobody who asks for a free port, while a
/// server that names it (with `SO_REUSEADDR`, as servers do) may come and go.
#[derive(Debug)]
pub struct Port(TcpSocket);

impl Port {
    /// Holds a free port until dropped.
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().expect("open a socket");
        socket.set_reuseaddr(true).expect("set SO_REUSEADDR");
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).expect("bind a loopback port");
        Self(socket)
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().expect("a bound socket has an address")
    }

    /// `http://127.0.0.1:PORT` and then `path`.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }
}
