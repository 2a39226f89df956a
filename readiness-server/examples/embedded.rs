//! A gateway that mounts the routes in its own app. Run it with `READINESS_TOKEN` set.

use axum::Router;
use axum::routing::post;
use readiness_server::{Builder, GatewayState, Handle, PlatformState, RunState};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on {}", listener.local_addr()?);
    let app = app(&std::env::var("READINESS_TOKEN").map_err(|_| "set READINESS_TOKEN")?)?;
    Ok(axum::serve(listener, app).await?)
}

pub(crate) fn app(token: &str) -> Result<Router, readiness_server::CredentialError> {
    let (routes, gateway) = Builder::new().token(token)?.start("my-gateway", "1.4.0");
    gateway.set_platform("api", PlatformState::Connected);
    gateway.set_state(GatewayState::Running);
    Ok(Router::new().route("/runs", post(run)).merge(routes).with_state(gateway))
}

async fn run(gateway: axum::extract::State<Handle>, input: String) -> String {
    let mut run = gateway.track_run();
    run.set_state(RunState::Running);
    input.to_uppercase()
}
