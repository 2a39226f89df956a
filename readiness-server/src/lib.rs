//! A sidecar that tells the truth about an AI-agent gateway.
