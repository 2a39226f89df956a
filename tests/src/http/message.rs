//! Requests and responses, and their form on the wire.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Header names are in lower case.
type Headers = BTreeMap<String, String>;

/// A request to send, or one that a [`Server`](super::Server) received.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// Such as `GET`.
    pub method: String,
    /// The path, with its query.
    pub path: String,
    /// By name, in lower case.
    pub headers: BTreeMap<String, String>,
    /// As text.
    pub body: String,
}

impl Request {
    /// The body, parsed.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body)
            .unwrap_or_else(|error| panic!("not JSON ({error}): {self:?}"))
    }

    /// One header's value. `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

/// A response that was received, or one for a [`Server`](super::Server) to give.
#[derive(Clone, Debug)]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// By name, in lower case.
    pub headers: BTreeMap<String, String>,
    /// As text.
    pub body: String,
    pub(super) delivery: Delivery,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Delivery {
    Send,
    Hang,
    HangUp,
}

impl Response {
    /// An empty response.
    pub fn new(status: u16) -> Self {
        Self { status, headers: Headers::new(), body: String::new(), delivery: Delivery::Send }
    }

    /// No response: the connection stays open until the client gives up.
    pub fn hang() -> Self {
        Self { delivery: Delivery::Hang, ..Self::new(0) }
    }

    /// No response: the connection is closed.
    pub fn hang_up() -> Self {
        Self { delivery: Delivery::HangUp, ..Self::new(0) }
    }

    /// Sets a header.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.to_lowercase(), value.to_owned());
        self
    }

    /// Sets the body.
    pub fn with_body(self, body: impl Into<String>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sets a JSON body, and its content type.
    pub fn with_json(self, body: &Value) -> Self {
        self.with_header("content-type", "application/json; charset=utf-8")
            .with_body(body.to_string())
    }

    /// The body, parsed.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body)
            .unwrap_or_else(|error| panic!("not JSON ({error}): {self:?}"))
    }

    /// One header's value. `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

/// Writes a message, after which the connection closes.
pub(super) fn write(
    mut to: impl Write,
    first_line: &str,
    headers: &Headers,
    body: &str,
) -> io::Result<()> {
    let mut headers = headers.clone();
    headers.entry("connection".into()).or_insert("close".into());
    headers.entry("content-length".into()).or_insert(body.len().to_string());
    let headers: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    to.write_all(format!("{first_line}\r\n{headers}\r\n{body}").as_bytes())
}

/// Reads the first two words of a message, and its headers.
pub(super) fn read_head(from: &mut impl BufRead) -> io::Result<(String, String, Headers)> {
    let first_line = read_line(from)?;
    let mut words = first_line.split(' ').map(str::to_owned);
    let (first, second) =
        words.next().zip(words.next()).ok_or_else(|| io::Error::other("not HTTP"))?;
    let mut headers = Headers::new();
    while let Some((name, value)) = read_line(from)?.split_once(':') {
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    Ok((first, second, headers))
}

/// Reads a body, of at most `unframed_limit` bytes if the headers don't say where it ends.
pub(super) fn read_body(
    from: &mut impl BufRead,
    headers: &Headers,
    unframed_limit: u64,
) -> io::Result<String> {
    let mut body = Vec::new();
    if headers.contains_key("transfer-encoding") {
        while let size @ 1.. =
            u64::from_str_radix(&read_line(from)?, 16).map_err(io::Error::other)?
        {
            from.take(size).read_to_end(&mut body)?;
            read_line(from)?;
        }
    } else {
        let length = headers.get("content-length").and_then(|length| length.parse().ok());
        from.take(length.unwrap_or(unframed_limit)).read_to_end(&mut body)?;
    }
    Ok(String::from_utf8_lossy(&body).into_owned())
}

fn read_line(from: &mut impl BufRead) -> io::Result<String> {
    from.lines().next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
}
