//! What the failure of a request says about a target.

use std::io;
use std::sync::LazyLock;

use anyhow::Result;
use reqwest::StatusCode;

use super::{BodyError, causes, root_cause};

/// Why a probe got no usable answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ProbeError {
    #[error("nothing listens at its address")]
    NotListening,
    #[error("{0}")]
    NoAnswer(String),
    /// Something answered, or we could not ask. It says nothing about the target.
    #[error("{0}")]
    OwnFault(String),
}

static NETWORK: LazyLock<io::Result<tokio::runtime::Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
});

/// Runs a request on a thread that does nothing else. The main one waits for the disk as it saves each
/// target's state, and with many targets that wait would be taken for their failure to answer.
pub(crate) async fn on_network_thread<T: Send + 'static>(
    request: impl Future<Output = Result<T, ProbeError>> + Send + 'static,
) -> Result<T, ProbeError> {
    let Ok(network) = &*NETWORK else { return request.await };
    network.spawn(request).await.map_err(|_| ProbeError::OwnFault("a bug in the prober".into()))?
}

/// Resolves when that thread has been through its ready work as often as a request needs, which is at once unless
/// it is behind.
pub(crate) async fn network_catches_up() {
    const ROUNDS_OF_A_REQUEST: usize = 8;
    if let Some(Ok(network)) = LazyLock::get(&NETWORK) {
        let rounds = network.spawn(async {
            for _ in 0..ROUNDS_OF_A_REQUEST {
                tokio::task::yield_now().await;
            }
        });
        let _ = rounds.await;
    }
}

impl ProbeError {
    /// Only what the other end did, or failed to do, counts against it.
    fn of(error: &reqwest::Error) -> ProbeError {
        use io::ErrorKind::{
            BrokenPipe, ConnectionAborted, ConnectionRefused, ConnectionReset, HostUnreachable,
            TimedOut, UnexpectedEof,
        };
        let kind = causes(error)
            .filter_map(|cause| cause.downcast_ref::<io::Error>())
            .last()
            .map(io::Error::kind);
        match kind {
            _ if error.is_timeout() => ProbeError::NoAnswer("no answer in time".into()),
            Some(ConnectionRefused) => ProbeError::NotListening,
            Some(
                BrokenPipe | ConnectionAborted | ConnectionReset | HostUnreachable | TimedOut
                | UnexpectedEof,
            ) => ProbeError::NoAnswer(root_cause(error)),
            _ if error.is_connect() || error.is_builder() => {
                ProbeError::OwnFault(root_cause(error))
            }
            _ => ProbeError::NoAnswer(root_cause(error)),
        }
    }

    /// A refused token says nothing about the target.
    pub(crate) fn refusal(status: StatusCode, has_token: bool) -> Option<ProbeError> {
        let cause =
            if has_token { "it refuses the token" } else { "it wants a `token`, and none is set" };
        matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
            .then(|| ProbeError::OwnFault(cause.into()))
    }

    pub(crate) fn unusable_token(cause: anyhow::Error) -> ProbeError {
        ProbeError::OwnFault(format!("its `token` is unusable: {cause:#}"))
    }
}

impl From<reqwest::Error> for ProbeError {
    fn from(error: reqwest::Error) -> Self {
        Self::of(&error)
    }
}

impl From<BodyError> for ProbeError {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::Cut(cut) => cut.into(),
            other => Self::OwnFault(other.to_string()),
        }
    }
}
