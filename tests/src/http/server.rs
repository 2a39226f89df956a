//! A scriptable server on loopback.

use std::io::{self, BufReader};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::message::{self, Delivery};
use super::{Request, Response};
use crate::wait_for_some;

/// Answers each request with a closure, on a thread of its own, and records it. Stops when dropped.
///
/// ```
/// use readiness_tests::http::{self, Response, Server};
///
/// let webhook = Server::start(|_| Response::new(429).with_header("Retry-After", "2"));
/// assert_eq!(http::get(&webhook.url("/hook")).header("retry-after"), Some("2"));
/// assert_eq!(webhook.requests()[0].path, "/hook");
/// ```
pub struct Server {
    address: SocketAddr,
    state: Arc<State>,
    acceptor: Option<JoinHandle<()>>,
}

struct State {
    handler: Box<dyn Fn(&Request) -> Response + Send + Sync>,
    requests: Mutex<Vec<Request>>,
    stopping: AtomicBool,
}

impl Server {
    /// Listens on a free port.
    pub fn start(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::start_on((Ipv4Addr::LOCALHOST, 0).into(), handler).expect("listen on loopback")
    }

    /// Listens on `address`, such as a reserved [`Port`](crate::Port)'s.
    pub fn start_on(
        address: SocketAddr,
        handler: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let listener = TcpListener::bind(address)?;
        let address = listener.local_addr()?;
        let state = Arc::new(State {
            handler: Box::new(handler),
            requests: Mutex::default(),
            stopping: false.into(),
        });
        let shared = Arc::clone(&state);
        let acceptor = thread::spawn(move || {
            for stream in listener
                .incoming()
                .take_while(|_| !shared.stopping.load(Ordering::SeqCst))
                .flatten()
            {
                let state = Arc::clone(&shared);
                thread::spawn(move || state.serve(&stream));
            }
        });
        Ok(Self { address, state, acceptor: Some(acceptor) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The address of `path` on it.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// The requests so far, oldest first. Each is recorded before it is answered.
    pub fn requests(&self) -> Vec<Request> {
        self.state.requests.lock().unwrap().clone()
    }

    /// Waits for at least `count` requests, and returns them all.
    #[track_caller]
    pub fn wait_for_requests(&self, count: usize) -> Vec<Request> {
        wait_for_some(&format!("{count} requests"), || {
            Some(self.requests()).filter(|all| all.len() >= count)
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.stopping.store(true, Ordering::SeqCst);
        // A connection wakes the acceptor, which then sees the flag.
        if let (Ok(_), Some(acceptor)) = (TcpStream::connect(self.address), self.acceptor.take()) {
            let _ = acceptor.join();
        }
    }
}

impl State {
    fn serve(&self, stream: &TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        let (method, path, headers) = message::read_head(&mut reader)?;
        let body = message::read_body(&mut reader, &headers, 0)?;
        let request = Request { method, path, headers, body };
        self.requests.lock().unwrap().push(request.clone());
        let Response { status, headers, body, delivery } = (self.handler)(&request);
        match delivery {
            Delivery::Send => {
                message::write(stream, &format!("HTTP/1.1 {status} Scripted"), &headers, &body)
            }
            Delivery::Hang => io::copy(&mut reader, &mut io::sink()).map(drop),
            Delivery::HangUp => Ok(()),
        }
    }
}
