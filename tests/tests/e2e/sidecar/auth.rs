//! Static tokens, the shared JWT secret and the gateway's key.

use readiness_tests::http::{self, Request};
use readiness_tests::{API_KEY, Sandbox, wait_for};
use serde_json::json;

use super::{TOKEN, status_for};

#[test]
fn a_refusal_has_a_challenge_and_the_body_that_hermes_gives() {
    let sandbox = Sandbox::new();
    let sidecar = sandbox.home().start_sidecar();
    let body = json!({"error": {
        "message": "Invalid API key", "type": "invalid_request_error", "code": "invalid_api_key",
    }});
    for path in ["/health/detailed", "/health/history", "/fleet", "/metrics"] {
        let url = sidecar.url(path);
        for refusal in [http::get(&url), Request::get(&url).bearer(TOKEN).send()] {
            assert_eq!((refusal.status, &refusal.json()), (401, &body));
            assert!(refusal.header("www-authenticate").unwrap().starts_with("Bearer "));
        }
        assert_eq!(sidecar.get(path).status, 200);
    }
}

#[test]
fn a_token_file_is_followed_and_one_that_goes_bad_admits_nobody() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("token", format!("\u{feff}{TOKEN}\r\n"));
    let sidecar =
        sandbox.home().start_sidecar_with(|serve| serve.env("READINESS_TOKEN_FILE", file));
    assert_eq!(status_for(&sidecar, TOKEN), 200);

    let next = "the-next-token-0123456789";
    sandbox.write("token", next);
    wait_for("the new token to work", || status_for(&sidecar, next) == 200);
    assert_eq!(status_for(&sidecar, TOKEN), 401);

    sandbox.write("token", "short");
    wait_for("the log to name it", || sidecar.stderr().contains("READINESS_TOKEN_FILE is shorter"));
    assert_eq!(
        [next, "short", sidecar.token()].map(|it| status_for(&sidecar, it)),
        [401, 401, 200]
    );
}

#[test]
fn deleting_the_secret_ends_a_jwt_that_was_already_verified() {
    let sandbox = Sandbox::new();
    let sidecar = sandbox.home().start_sidecar();
    assert_eq!(status_for(&sidecar, sidecar.token()), 200);
    std::fs::remove_file(sandbox.state_dir().join("jwt-secret.json")).unwrap();
    wait_for("the old token to end", || status_for(&sidecar, sidecar.token()) == 401);
    let token = sandbox.server(&["token"]).run().expect_code(0).stdout;
    wait_for("a new token to work", || status_for(&sidecar, token.trim()) == 200);
}

#[test]
fn a_secret_in_the_environment_replaces_the_stored_one() {
    let sandbox = Sandbox::new();
    let secret = "s".repeat(32);
    let sidecar =
        sandbox.home().start_sidecar_with(|serve| serve.env("READINESS_JWT_SECRET", &secret));
    let mint = |ttl| {
        let command = sandbox.server(&["token", "--ttl", ttl]).env("READINESS_JWT_SECRET", &secret);
        command.run().expect_code(0).stdout.trim().to_owned()
    };
    let (lasting, brief) = (mint("1h"), mint("2"));
    assert!(!sandbox.state_dir().join("jwt-secret.json").exists());
    wait_for("the brief token to expire", || status_for(&sidecar, &brief) == 401);
    assert_eq!([&lasting, sidecar.token()].map(|it| status_for(&sidecar, it)), [200, 401]);
}

#[test]
fn the_gateways_key_can_be_turned_off() {
    let sandbox = Sandbox::new();
    let home = sandbox.home().enable_api();
    let sidecar = home.start_sidecar_with(|serve| serve.args(&["--accept-gateway-key", "never"]));
    wait_for("the secrets to be read", || sidecar.stderr().contains("accepting as bearers"));
    assert_eq!([API_KEY, sidecar.token()].map(|it| status_for(&sidecar, it)), [401, 200]);
}

#[test]
fn through_a_proxy_the_gateways_key_needs_an_opt_in() {
    for (flags, expected) in [(&[][..], 401), (&["--accept-gateway-key", "always"], 200)] {
        let sandbox = Sandbox::new();
        let sidecar = sandbox.home().enable_api().start_sidecar_with(|serve| serve.args(flags));
        wait_for("the key to work", || status_for(&sidecar, API_KEY) == 200);
        for path in ["/health/detailed", "/metrics"] {
            let request = || Request::get(&sidecar.url(path)).with_header("via", "1.1 proxy");
            let statuses = [API_KEY, sidecar.token()].map(|it| request().bearer(it).send().status);
            assert_eq!(statuses, [expected, 200], "{path}");
        }
    }
}

#[test]
fn a_changed_gateway_key_is_picked_up() {
    let sandbox = Sandbox::new();
    let sidecar = sandbox.home().enable_api().start_sidecar();
    wait_for("the key to work", || status_for(&sidecar, API_KEY) == 200);
    sandbox.home().write(".env", format!("export API_SERVER_KEY=\"{TOKEN}\"\r\n"));
    wait_for("the new key to work", || status_for(&sidecar, TOKEN) == 200);
    assert_eq!(status_for(&sidecar, API_KEY), 401);
}

#[test]
fn with_no_credential_the_route_is_closed_and_the_log_says_how_to_open_it() {
    let sandbox = Sandbox::new();
    let unwritable = sandbox.write("a-file", "").join("state");
    let sidecar =
        sandbox.home().start_sidecar_with(|serve| serve.arg("--state-dir").arg(unwritable));
    wait_for("the advice", || sidecar.stderr().contains("to open them, set READINESS_TOKEN"));
    assert_eq!(["", TOKEN].map(|it| status_for(&sidecar, it)), [401, 401]);
    assert_eq!(http::get(&sidecar.url("/livez")).status, 200);
}
