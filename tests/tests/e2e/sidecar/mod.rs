//! `readiness-server`, as its clients and its operator meet it.

mod auth;
mod commands;
mod embedding;
mod history;
mod kinds;
mod leaks;
mod public_keys;
mod routes;
mod stress;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use readiness_tests::Sidecar;
use readiness_tests::http::Request;

const TOKEN: &str = "a-static-token-0123456789";

/// The status of `/health/detailed` for this bearer.
fn status_for(sidecar: &Sidecar, bearer: &str) -> u16 {
    Request::get(&sidecar.url("/health/detailed")).bearer(bearer).send().status
}

fn connect(sidecar: &Sidecar) -> TcpStream {
    let stream = TcpStream::connect(sidecar.address()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(180))).unwrap();
    stream
}

/// Everything that arrives until the sidecar closes the connection.
fn read_until_closed(mut stream: &TcpStream) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset, "it was not closed");
    }
    String::from_utf8(bytes).unwrap()
}

/// Sends exactly these bytes, and returns the whole answer.
fn exchange(sidecar: &Sidecar, request: &str) -> String {
    let mut stream = connect(sidecar);
    stream.write_all(request.as_bytes()).unwrap();
    read_until_closed(&stream)
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
