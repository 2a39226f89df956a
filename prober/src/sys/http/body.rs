//! Reads a reply's body, up to a limit.

/// Why a reply's body was not read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BodyError {
    /// It is longer than this many bytes.
    #[error("the reply is larger than {0} bytes")]
    TooLarge(usize),
    /// The connection failed or timed out. The error has no URL, which could hold a secret.
    #[error("the reply was cut short: {0}")]
    Cut(reqwest::Error),
}

/// The body of a reply, if it has at most `max_bytes`.
pub(crate) async fn read_body(
    mut reply: reqwest::Response,
    max_bytes: usize,
) -> Result<Vec<u8>, BodyError> {
    let mut body = Vec::new();
    while let Some(chunk) =
        reply.chunk().await.map_err(|error| BodyError::Cut(error.without_url()))?
    {
        if body.len() + chunk.len() > max_bytes {
            return Err(BodyError::TooLarge(max_bytes));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
