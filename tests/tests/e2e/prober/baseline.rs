//! What a gateway had when it last worked, and what is said when that changes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use readiness_tests::{Fault, Sandbox};

use super::{
    Printed, check, configure, journal, kill_gateway, pass_time, run, stop_gateway, summary,
};

const TOKEN: &str = "12:made-up-token-of-a-bot";
const PERSON: &str = "770011223";
const CONFIG: &str = "model: first\nmcp_servers: {files: {command: serve}}\n";

fn env() -> String {
    format!("TELEGRAM_BOT_TOKEN={TOKEN}\nTELEGRAM_ALLOWED_USERS={PERSON}\n")
}

/// A gateway with a bot that one person may talk to.
fn with_bot() -> Sandbox {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    configure(&sandbox, "", "");
    home.write("config.yaml", CONFIG);
    home.write(".env", env());
    home.set_next_faults(&[Fault::PlatformConnected("telegram".into())]);
    home.start_gateway();
    check(&sandbox, 0).is_silent();
    sandbox
}

#[test]
fn what_a_migration_took_away_is_paged_once_and_does_not_become_the_last_good_config() {
    let sandbox = with_bot();
    let home = sandbox.home();
    stop_gateway(home);
    home.write("config.yaml", "model: first\n");
    home.write(".env", "OTHER=1\n");
    home.start_gateway();
    let page = check(&sandbox, 1);
    page.says("needs attention: it has lost the platform telegram")
        .says("it has lost the MCP server files")
        .says("it has lost the secret TELEGRAM_BOT_TOKEN")
        .says("someone may no longer talk to it on telegram")
        .says("prober accept");
    pass_time(&sandbox, 200_000);
    assert!(!check(&sandbox, 1).stdout.contains("needs attention"));

    let state = fs::read_to_string(&super::state_files(&sandbox)[0]).unwrap();
    let fleet = summary(&sandbox).to_string();
    for text in [&page.stdout, &journal(&sandbox), &state, &fleet] {
        assert!(!text.contains(TOKEN) && !text.contains(PERSON), "{text}");
    }
    assert!(fleet.contains("lost since it last worked") && !fleet.contains("TELEGRAM"), "{fleet}");

    run(&sandbox, &["restore"], 0).says("the last good config is back with its .env");
    assert_eq!((home.read("config.yaml"), home.read(".env")), (CONFIG.into(), env()));
    home.set_next_faults(&[Fault::PlatformConnected("telegram".into())]);
    run(&sandbox, &["restart"], 0).says("no longer has this trouble");
}

#[test]
fn a_platform_that_does_not_survive_a_restart_is_paged_until_it_is_accepted() {
    let sandbox = with_bot();
    kill_gateway(sandbox.home());
    check(&sandbox, 1).says("it has lost the platform telegram");
    run(&sandbox, &["restart"], 1);
    run(&sandbox, &["accept", "slack"], 3).says("no difference with those words");
    run(&sandbox, &["accept"], 0).says("accepted: it has lost the platform telegram");
    check(&sandbox, 0).is_silent();
}

#[test]
fn each_widening_of_access_is_paged_and_accepted_by_itself() {
    let sandbox = with_bot();
    let home = sandbox.home();
    home.write(".env", env().replace(PERSON, &format!("{PERSON}, 5")));
    check(&sandbox, 1).says("needs attention: someone new may talk to it on telegram");
    home.write("platforms/pairing/telegram-approved.json", r#"{"6": {}}"#);
    check(&sandbox, 1).says("needs attention: someone new may talk to it on telegram");
    run(&sandbox, &["backup", "--accept"], 0);
    run(&sandbox, &["accept"], 0).says("someone new");

    home.write(
        ".env",
        format!("\u{feff}TELEGRAM_BOT_TOKEN={TOKEN}\r\nTELEGRAM_ALLOW_ALL_USERS=True\r\n"),
    );
    let page = check(&sandbox, 1);
    page.says("needs attention: anyone may now talk to it on telegram");
    assert!(!page.stdout.contains("no longer talk"), "{page:?}");
    home.append(
        "config.yaml",
        "platforms: {api_server: {enabled: true, extra: {host: 0.0.0.0}}}\n",
    );
    check(&sandbox, 1).says("api_server now takes requests with no key").says("beyond loopback");
    run(&sandbox, &["accept", "api_server"], 0);
    check(&sandbox, 1).says("anyone may now talk");
    run(&sandbox, &["restore"], 0);
    assert!(home.read(".env").contains(", 5"));
}

#[test]
fn additions_and_moves_are_quiet_and_are_then_missed() {
    let sandbox = with_bot();
    let home = sandbox.home();
    let moved = format!("telegram: {{token: '{TOKEN}', allow_from: [{PERSON}]}}\n");
    home.write("config.yaml", CONFIG.replace("first", "second") + &moved);
    home.write(".env", "SLACK_BOT_TOKEN=one\nSLACK_ALLOWED_USERS=U1\n");
    let job = |id| {
        format!(r#"{{"id": "{id}", "name": "job-{id}", "next_run_at": "2099-01-01T00:00:00Z"}}"#)
    };
    home.write("cron/jobs.json", format!("[{}, {}, {}]", job(1), job(2), job(3)));
    check(&sandbox, 0).is_silent();
    home.write("cron/jobs.json", format!("[{}, {}]", job(1), job(2)));
    check(&sandbox, 0).is_silent();

    stop_gateway(home);
    home.write("cron/jobs.json", format!("[{}]", job(1)));
    home.write(".env", "SLACK_BOT_TOKEN=\nSLACK_ALLOWED_USERS=U1\n");
    home.set_next_faults(&[Fault::PlatformConnected("telegram".into())]);
    home.start_gateway();
    for _ in 0..2 {
        check(&sandbox, 1).says("lost the job job-2").says("lost the secret SLACK_BOT_TOKEN");
    }
}

#[test]
fn a_broken_config_has_lost_nothing_and_its_restore_keeps_a_newer_key() {
    let sandbox = with_bot();
    let home = sandbox.home();
    home.write("config.yaml", "model: [unclosed");
    home.write(".env", env().replace("made-up", "newer"));
    assert!(!check(&sandbox, 1).stdout.contains("has lost"));
    run(&sandbox, &["restore"], 0).says("newer secrets");
    assert!(home.read(".env").contains("newer"));

    home.append(".env", "WEBHOOK_ENABLED=true\nWEBHOOK_SECRET=INSECURE_NO_AUTH\n");
    check(&sandbox, 1).says("no key");
    run(&sandbox, &["restore"], 0).says("newer secrets");
    assert_eq!(home.read(".env"), env().replace("made-up", "newer"));
    assert!(!check(&sandbox, 0).stdout.contains("has lost"));
}

#[test]
fn doctor_warns_of_an_open_bot_a_keyless_listener_and_readable_secrets() {
    let sandbox = with_bot();
    let home = sandbox.home();
    let doctor = || sandbox.prober(&["doctor"]).run();
    let set_mode = |path: &std::path::Path, mode| {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap()
    };
    set_mode(&home.join(".env"), 0o644);
    doctor().says("ok    hermes access").says("ok    hermes program");

    home.append(".env", "GATEWAY_ALLOWED_USERS=*\nAPI_SERVER_ENABLED=1\nAPI_SERVER_HOST=::\n");
    home.path().ancestors().take(3).for_each(|folder| set_mode(folder, 0o711));
    doctor()
        .says("warn  hermes access: anyone may talk to it on every platform")
        .says("warn  hermes access: api_server listens beyond loopback with no key")
        .says(&format!("other users can read the secrets in {}\n", home.join(".env").display()));
}
