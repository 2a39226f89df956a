#[rustfmt::skip]
mod declared;
mod reference;

use std::collections::BTreeMap;
use std::time::Duration;

use secrecy::ExposeSecret;

use super::*;
use crate::settings::{Secret, ThresholdSource};

fn parse(text: &str) -> Result<Config> {
    ConfigFile {
        path: "/etc/readiness/prober.toml".into(),
        named: true,
        state_dir: "/state".into(),
    }
    .parse(text)
}

#[test]
fn each_mistake_is_named_and_no_value_is_quoted() {
    for (text, expected) in [
        ("[threshold]", "unknown setting `threshold`; did you mean `thresholds`?"),
        ("[thresholds]\nhung_after = 5", "did you mean `hung_after_seconds`?"),
        ("[thresholds]\nhung_after_seconds = 'S3CRET'", "`hung_after_seconds` is not a duration"),
        ("[thresholds]\nhung_after_seconds = -5", "`hung_after_seconds` is not a duration"),
        ("[thresholds]\nhung_after_seconds = nan", "`hung_after_seconds` is not a duration"),
        ("[thresholds]\nmissed_checks_before_action = 0", "must be more than 0"),
        ("[thresholds]\nflaky_checks = 1001", "must be at most 1000"),
        ("[[target]]\nhom = '/x'", "[[target]] 1: unknown setting `hom`; did you mean `home`?"),
        ("[[target]]\nkind = 'hermse'", "did you mean \"hermes\"?"),
        ("[[target]]\nname = '../S3CRET'", "`name` must be"),
        ("[[target]]\nurl = 'S3CRET'", "`url` must be an address"),
        ("[[target]]\ntoken = ['S3CRET']", "`token` must be text, { env"),
        ("[[target]]\ntoken = { env = 'S3CRET-123' }", "`token` must be text, { env"),
        ("[[target]]\ntoken = { fil = 'S3CRET' }", "did you mean `file`?"),
        ("\n[[target]]\ntoken = \"S3CRET", "line 3"),
        ("[[target]]\nrestart_command = 'S3CRET go'", "must be a list of words"),
        ("[[target]]\nrestart_command = []", "must start with a program"),
        ("[[target]]\ncontainer = '--rm'", "start with a dash"),
        ("[[target]]\nsupervisor = 'systemd'", "go together"),
        ("[[target]]\nhome = '/a'\n[[target]]\nhome = '/b'", "name hermes is taken"),
        ("[[target]]\nhome = '/a'\n[[target]]\nname = 'b'\nhome = '/a/'", "same `home`"),
        ("[[target]]\nhome = '/a'\nHOME = '/b'", "`home` is set twice"),
        ("target = { discover = 'http://S3CRET:8641' }", "`discover` must be a DNS name"),
        ("target = { discover = 'a', url = 'http://a' }", "there can be no `url`"),
        ("target = { discover = 'a', home = '/a' }", "`discover` only watches"),
        ("target = { discover = 'a', restart_command = ['b'] }", "`discover` only watches"),
        ("target = { discover = 'a', expect = 3 }", "`expect` must list the names of pods"),
        ("target = { discover = 'a', name_server = 'S3CRET' }", "must be an IP address"),
        ("target = { discovr = 'a' }", "did you mean `discover`?"),
        ("target = { expect = 'a-0' }", "need `discover`"),
        (
            "target = [{ discover = 'a' }, { name = 'A.b' }]",
            "A.b is kept for a gateway that a finds",
        ),
        ("channel = 'S3CRET'", "[[channel]] tables"),
        ("[[target]]\ntoken = “S3CRET”", "a curly quote or a no-break space"),
        ("version\u{a0}= 1", "a curly quote or a no-break space"),
        ("target = { kind = 'http' }", "`url` is missing"),
        ("target = { kind = 'http', url = 'http://a', status = 99 }", "from 200 to 599"),
        ("target = { kind = 'http', url = 'http://a', json_value = 1 }", "needs a `json_field`"),
        ("target = { kind = 'tmux', session = 'a.b' }", "`session` must be a name"),
        ("target = { kind = 'tmux', session = 'a', socket = '/b' }", "not a path"),
        (
            "target = { kind = 'tmux', session = 'a', patterns.error = ['ok', '(a'] }",
            "`error` has an item that is a bad pattern, '(a'",
        ),
        ("target = { kind = 'tmux', session = 'a', patterns.limit = 'a|' }", "even an empty line"),
        ("target = { kind = 'tmux', session = 'a', patterns.errors = 'a' }", "mean `error`?"),
        (
            "target = [{ kind = 'tmux', session = 'a' }, { kind = 'tmux', session = 'a', name = 'b' }]",
            "same `session`",
        ),
        ("[[host_check]]", "`kind` is missing; it is one of processes"),
        ("host_check = { kind = 'disk', min_free = 10 }", "a size with its unit"),
        ("host_check = { kind = 'disk', min_free = '1,5GB' }", "a size with its unit"),
        ("host_check = { kind = 'disk', repair = true }", "unknown setting `repair`"),
        ("host_check = { kind = 'disk', blocks = 'nobody' }", "`blocks` names no [[target]]"),
        ("host_check = [{ kind = 'disk' }, { kind = 'disk' }]", "give it a `name`"),
        ("host_check = { kind = 'port', port = 65536 }", "from 1 to 65535"),
        ("host_check = { kind = 'env_keys', path = 'a', keys = 'A=S3CRET' }", "with no values"),
        ("[[channel]]\nkind = 'discord'\nwebhok_url = 'S3CRET'", "did you mean `webhook_url`?"),
        ("[[channel]]\nkind = 'slack'\ntoken = 'S3CRET'", "`channel_id` is missing"),
        (
            "[[channel]]\nkind = 'slack'\nwebhook_url = 'S3CRET'\nallow_users = ['U1']",
            "cannot read",
        ),
        ("[[channel]]\nkind = 'ntfy'\ntopic = 'S3CRET'\nallow_users = [1]", "is for discord"),
        ("[[channel]]\nkind = 'telegram'\ntoken = 'a'\nchat_id = 'S3CRET'", "the chat's number"),
        (
            "[[channel]]\nkind = 'telegram'\ntoken = 'a'\nchat_id = 1\nallow_users = ['@me']",
            "not names",
        ),
        ("[[channel]]\nkind = 'ntfy'\ntopic = 'a'\nname = '../S3CRET'", "`name` must be"),
        ("[ping]\nuri = 'S3CRET'", "[ping]: unknown setting `uri`"),
        ("version = 2", "newer prober"),
    ] {
        let message = format!("{:#}", parse(text).err().unwrap());
        assert!(
            message.contains(expected) && message.contains("prober.toml"),
            "{text:?} gave: {message}"
        );
        assert!(!message.contains("S3CRET"), "{text:?} gave: {message}");
    }
}

#[test]
fn names_are_read_in_any_letter_case_and_paths_from_the_files_folder() {
    let config = parse("[Thresholds]\r\nHung-After-Seconds = '2m'\r\n[target]\r\nKind = 'Hermes'\r\nHome = 'agent'\r\n").unwrap();
    assert_eq!(config.targets[0].configured_thresholds.values.hung_after, Duration::from_secs(120));
    assert_eq!(config.targets[0].home().unwrap().path(), Path::new("/etc/readiness/agent"));
}

#[test]
fn thresholds_rank_target_over_shared_over_guardian_angel() {
    let text = "[thresholds]\nmax_restarts_per_hour = 5\nrestart_cooldown_seconds = 1\n\
                [[target]]\n[target.thresholds]\nmax_restarts_per_hour = 7";
    let stored = [
        ("max_restarts_per_hour", 9),
        ("restart_cooldown_seconds", 9),
        ("error_burst_threshold", 9),
        ("missed_checks_before_action", 0),
    ];
    let layer =
        ThresholdOverrides::lenient(&stored.map(|(name, value)| (name.to_owned(), value)).into());
    let tuning = parse(text).unwrap().targets[0]
        .configured_thresholds
        .clone()
        .with(&layer, ThresholdSource::GuardianAngel);
    let listed: BTreeMap<_, _> =
        tuning.listed().map(|(name, value, source)| (name, (value, source))).collect();
    assert_eq!(
        stored.map(|(name, _)| listed[name]),
        [
            (7.0, ThresholdSource::Target),
            (1.0, ThresholdSource::Config),
            (9.0, ThresholdSource::GuardianAngel),
            (3.0, ThresholdSource::Default)
        ]
    );
}

#[test]
fn a_secret_is_read_from_files_as_people_save_them() {
    let folder = tempfile::tempdir().unwrap();
    let (plain, env) = (folder.path().join("plain"), folder.path().join("env"));
    std::fs::write(&plain, "\u{feff}abc\r\n").unwrap();
    std::fs::write(&env, "\u{feff}export KEY=\"abc\"\r\n").unwrap();
    for secret in [Secret::File(plain), Secret::EnvFile { path: env, key: "KEY".into() }] {
        assert_eq!(secret.resolve().unwrap().expose_secret(), "abc");
    }
}

#[test]
fn a_kind_has_thresholds_of_its_own_and_the_host_comes_last() {
    let config =
        parse("target = { kind = 'tmux', session = 'a' }\nhost_check.kind = 'disk'").unwrap();
    let it = &config.only_target().unwrap().configured_thresholds.values;
    let spans = [it.check_interval, it.hung_after, it.restart_cooldown, it.restart_window];
    assert_eq!(spans.map(|span| span.as_secs()), [30, 30, 0, 1800]);
    assert_eq!((it.missed_checks_before_action, it.max_restarts_per_hour), (2, 3));
    assert_eq!(config.targets[1].name, "host");
}
