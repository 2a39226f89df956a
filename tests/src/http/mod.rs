//! Just enough blocking HTTP/1.1 for tests: a client, and a server that stands in for other services.
//!
//! It shares no code with the product's HTTP stack, adds no header that a test can't see, and
//! refuses to leave loopback.

mod client;
mod message;
mod server;

pub use client::get;
pub use message::{Request, Response};
pub use server::Server;
