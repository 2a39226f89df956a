//! Wire types and OpenAPI description of the readiness sidecar.
