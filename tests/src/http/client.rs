//! Sending a request.

use std::io::{self, BufReader};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::Value;

use super::{Request, Response, message};
use crate::wait::DEADLINE;

/// GETs `url`, and panics if nothing answers.
#[track_caller]
pub fn get(url: &str) -> Response {
    Request::get(url).send()
}

impl Request {
    /// A request for a URL like `http://127.0.0.1:PORT/path`.
    #[track_caller]
    pub fn new(method: &str, url: &str) -> Self {
        let rest = url.strip_prefix("http://").expect("a URL that starts with http://");
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let headers = [("host".to_owned(), host.to_owned())].into();
        Self { method: method.to_owned(), path: format!("/{path}"), headers, body: String::new() }
    }

    /// A GET.
    #[track_caller]
    pub fn get(url: &str) -> Self {
        Self::new("GET", url)
    }

    /// A POST of JSON.
    #[track_caller]
    pub fn post(url: &str, body: &Value) -> Self {
        Self { body: body.to_string(), ..Self::new("POST", url) }
            .with_header("content-type", "application/json")
    }

    /// Sets a header.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.to_lowercase(), value.to_owned());
        self
    }

    /// Sets `Authorization: Bearer TOKEN`.
    pub fn bearer(self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {token}"))
    }

    /// Sends it to its `host`, and panics if nothing answers.
    #[track_caller]
    pub fn send(&self) -> Response {
        match self.try_send(*DEADLINE) {
            Ok(response) => response,
            Err(error) => panic!("{} {}{}: {error}", self.method, self.headers["host"], self.path),
        }
    }

    /// Sends it to its `host`, giving up after a silence of `timeout`.
    pub fn try_send(&self, timeout: Duration) -> io::Result<Response> {
        let address: SocketAddr = self.headers["host"].parse().expect("a host like 127.0.0.1:PORT");
        assert!(address.ip().is_loopback(), "tests stay on loopback, and {address} is not");
        let stream = TcpStream::connect_timeout(&address, timeout)?;
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        message::write(
            &stream,
            &format!("{} {} HTTP/1.1", self.method, self.path),
            &self.headers,
            &self.body,
        )?;
        let mut stream = BufReader::new(stream);
        let (_, status, headers) = message::read_head(&mut stream)?;
        let body = message::read_body(&mut stream, &headers, u64::MAX)?;
        Ok(Response { headers, body, ..Response::new(status.parse().map_err(io::Error::other)?) })
    }
}
