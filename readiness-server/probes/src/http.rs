//! One GET over plain HTTP, on a connection of its own. A full client would bring in TLS, and most of the sidecar's
//! resident memory is code.

use std::error::Error;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper::header::{ACCEPT, AUTHORIZATION, HOST, USER_AGENT};
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::Instant;

const MAX_BODY_BYTES: usize = 256 * 1024;

/// Where this machine reaches a server that listens on `address`.
pub fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

/// Why a request got no reply.
#[derive(Debug, thiserror::Error)]
pub enum NoReply {
    /// None came in time.
    #[error("no answer in time")]
    Timeout,
    /// The request could not be made, or what came was not HTTP.
    #[error(transparent)]
    Failed(#[from] Box<dyn Error + Send + Sync>),
}

/// The reply's status and body. The body is empty if it is cut short, late or too large. No redirect is
/// followed, so the bearer goes nowhere else.
pub async fn get(
    address: SocketAddr,
    route: &str,
    bearer: Option<&str>,
    timeout: Duration,
) -> Result<(StatusCode, Bytes), NoReply> {
    let mut request = Request::get(route)
        .header(HOST, address.to_string())
        .header(ACCEPT, "*/*")
        .header(USER_AGENT, concat!("readiness/", env!("CARGO_PKG_VERSION")));
    if let Some(bearer) = bearer {
        request = request.header(AUTHORIZATION, format!("Bearer {bearer}"));
    }
    let (began, mut connection) = (Instant::now(), JoinSet::new());
    let head = async {
        let request = request.body(Empty::<Bytes>::new())?;
        let stream = TokioIo::new(TcpStream::connect(address).await?);
        let (mut sender, traffic) = hyper::client::conn::http1::handshake(stream).await?;
        connection.spawn(traffic);
        Ok::<_, Box<dyn Error + Send + Sync>>(sender.send_request(request).await?)
    };
    let exchange = async {
        let reply = tokio::time::timeout(timeout, head).await.map_err(|_| NoReply::Timeout)??;
        let status = reply.status();
        let body = Limited::new(reply.into_body(), MAX_BODY_BYTES).collect();
        let body = tokio::time::timeout(timeout.saturating_sub(began.elapsed()), body).await;
        Ok((status, body.ok().and_then(Result::ok).unwrap_or_default().to_bytes()))
    };
    let outcome = exchange.await;
    // A runtime that runs only during requests would keep the socket open until the next.
    connection.shutdown().await;
    outcome
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// The outcome, and all that a server which says `reply` and then nothing had read when we hung up.
    async fn ask(reply: &str, timeout: Duration) -> (Result<(StatusCode, Bytes), NoReply>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let serve = async {
            let (mut stream, mut request) = (listener.accept().await.unwrap().0, vec![0; 1]);
            if stream.read_exact(&mut request).await.is_ok() {
                let _ = stream.write_all(reply.as_bytes()).await;
                let _ = stream.read_to_end(&mut request).await;
            }
            String::from_utf8(request).unwrap()
        };
        tokio::join!(get(listener.local_addr().unwrap(), "/a", Some("key"), timeout), serve)
    }

    #[tokio::test]
    async fn a_reply_is_taken_as_it_is_and_the_connection_is_closed() {
        let redirect = "HTTP/1.1 302 Found\r\nlocation: /b\r\ncontent-length: 2\r\n\r\nhi";
        let (reply, request) = ask(redirect, Duration::MAX).await;
        assert_eq!(reply.unwrap(), (StatusCode::FOUND, "hi".into()));
        assert!(request.starts_with("GET /a ") && request.contains("Bearer key\r\n"), "{request}");

        let endless = format!("HTTP/1.1 200 OK\r\n\r\n{}", "x".repeat(MAX_BODY_BYTES + 1));
        assert_eq!(ask(&endless, Duration::MAX).await.0.unwrap(), (StatusCode::OK, Bytes::new()));
    }

    #[tokio::test]
    async fn silence_is_told_from_a_reply_that_is_not_http() {
        assert!(matches!(ask("", Duration::from_millis(200)).await.0, Err(NoReply::Timeout)));
        assert!(matches!(ask("SSH-2.0\r\n", Duration::MAX).await.0, Err(NoReply::Failed(_))));
    }
}
