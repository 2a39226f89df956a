//! `token`, `check`, `healthcheck`, and mistakes on the command line.

use readiness_tests::{Sandbox, Signal};
use serde_json::Value;

use super::status_for;

const SECRET: &str = "hunter2-hunter2";

#[test]
fn token_prints_one_jwt_that_a_later_sidecar_accepts() {
    let sandbox = Sandbox::new();
    let output =
        sandbox.server(&["token", "--ttl", "7d", "--subject", "phone"]).run().expect_code(0);
    assert_eq!((output.stdout.lines().count(), output.stderr.as_str()), (1, ""));
    let token = output.stdout.trim();
    let claims: Value = jsonwebtoken::dangerous::insecure_decode(token).unwrap().claims;
    assert_eq!(claims["sub"], "phone");
    assert_eq!(claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(), 7 * 86_400);
    assert_eq!(status_for(&sandbox.home().start_sidecar(), token), 200);
}

#[test]
fn check_exits_as_the_prober_does() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    // The machine's own disk may be over 90%.
    let check = || sandbox.server(&["check", "--disk-percent", "100"]);
    assert!(check().run().expect_code(3).stdout.contains("no gateway found"));

    let gateway = home.start_gateway();
    assert_eq!(check().arg("--json").run().expect_code(0).json()["status"], "ok");
    home.write("config.yaml", "other: 1\n");
    assert!(check().run().expect_code(1).stdout.contains("no model set. Set a model"));
    gateway.kill();
    check().run().expect_code(2);
    home.start_gateway().end_with(Signal::INT);
    assert!(check().run().expect_code(0).stdout.contains("stopped on purpose"));
    assert!(!sandbox.state_dir().exists());
}

#[test]
fn healthcheck_is_0_only_for_a_200() {
    let sandbox = Sandbox::new();
    let absent = sandbox.server(&["healthcheck"]).run().expect_code(1);
    assert!(absent.stderr.contains("no sidecar answers"), "{absent:?}");
    let sidecar = sandbox.home().start_sidecar();
    sandbox.server(&["healthcheck"]).run().expect_code(0);
    let any_address = format!("0.0.0.0:{}", sidecar.address().port());
    sandbox.server(&["healthcheck", "livez", "--listen", &any_address]).run().expect_code(0);
    assert!(
        sandbox.server(&["healthcheck", "/readyz"]).run().expect_code(1).stderr.contains("503")
    );
}

#[test]
fn a_mistake_gets_one_line_that_names_it_and_quotes_no_value() {
    let sandbox = Sandbox::new();
    let flags = |args: &[&str]| sandbox.server(args);
    let variable = |name, value| sandbox.server(&[]).env(name, value);
    for (command, expected) in [
        (flags(&["--lisen", SECRET]), "did you mean --listen?"),
        (flags(&["check", "--jsno"]), "did you mean --json?"),
        (flags(&["tokne"]), "did you mean token?"),
        (flags(&[SECRET]), "no such command"),
        (flags(&["token", SECRET]), "an argument too many"),
        (flags(&[&format!("--token={SECRET}")]), "set READINESS_TOKEN"),
        (flags(&["--listen", SECRET]), "--listen is wrong: write an IP address and a port"),
        (flags(&["--listen"]), "--listen is wrong: it needs a value"),
        (flags(&["--disk-percent", "0.9"]), "from 1 to 100"),
        (flags(&["--max-connections", "0"]), "from 1 to 65536"),
        (flags(&["--jwt-public-key-file", SECRET]), "the file is missing"),
        (flags(&["token", "--ttl", "0"]), "--ttl is wrong: it must be more than zero"),
        (flags(&["token", "--ttl", SECRET]), "--ttl is wrong: not a duration"),
        (variable("READINESS_LISTEN", SECRET), "READINESS_LISTEN is wrong"),
        (
            variable("READINESS_LOG_FORMAT", SECRET),
            "READINESS_LOG_FORMAT is wrong: choose from text, json",
        ),
        (variable("READINESS_TOKNE", SECRET), "did you mean READINESS_TOKEN?"),
        (variable("READINESS_TOKEN", SECRET), "READINESS_TOKEN is shorter than 16"),
        (variable("READINESS_TOKEN_FILE", SECRET), "READINESS_TOKEN_FILE names is missing"),
        (variable("READINESS_JWT_SECRET", SECRET), "READINESS_JWT_SECRET is shorter than 32"),
        (variable("READINESS_TOKEN", SECRET).env("READINESS_TOKEN_FILE", "x"), "both set"),
    ] {
        let output = command.run().expect_code(3);
        assert!(output.stderr.contains(expected), "{expected}: {output:?}");
        assert!(output.stderr.lines().count() == 1 && output.stdout.is_empty(), "{output:?}");
        assert!(!output.stderr.contains("hunter2"), "{output:?}");
    }
}

#[test]
fn a_port_in_use_is_named_and_an_empty_variable_is_unset() {
    let sandbox = Sandbox::new();
    let sidecar = sandbox.home().start_sidecar_with(|serve| {
        serve
            .env("READINESS_TOKEN", "")
            .env("READINESS_STATUS_FILE", "")
            .env("READINESS_LOG_LEVEL", "")
    });
    let message = sandbox.server(&[]).run().expect_code(3).stderr;
    assert!(message.contains(&format!("cannot listen on {}", sidecar.address())), "{message}");
}

#[test]
fn the_help_shows_no_secret() {
    let help = Sandbox::new()
        .server(&["--help"])
        .env("READINESS_TOKEN", SECRET)
        .run()
        .expect_code(0)
        .stdout;
    assert!(help.contains("READINESS_TOKEN") && !help.contains(SECRET), "{help}");
}
