use serde_json::json;

use super::super::{Config, config_path};
use super::{LOCK, Written, verdict};

#[test]
fn the_config_is_where_the_lock_or_else_the_database_says() {
    let written = Written::new();
    let (home, outside) = (&written.home, written.folder.path().join("etc/claw.json"));
    let usual = home.join("openclaw.json");
    written.write("../etc/claw.json", &json!({"agents": {"defaults": {}}}));
    for (recorded, recorded_home, expected) in [
        (&*outside, home.path(), &outside),
        ("/in/a/container/openclaw.json".as_ref(), "/in/a/container".as_ref(), &usual),
        ("/in/a/container/b.json".as_ref(), "/in/a/container".as_ref(), &home.join("b.json")),
    ] {
        written.lock(json!({"configPath": recorded, "stateDir": recorded_home}));
        assert_eq!(config_path(home), *expected);
    }

    std::fs::remove_file(home.join(LOCK)).unwrap();
    for (recorded, expected) in
        [("/an/old/home/openclaw.json".as_ref(), &usual), (&*outside, &outside)]
    {
        let sql = "REPLACE INTO diagnostic_events VALUES (1, 'config-snapshot', ?, 1)";
        written.shared().execute(sql, [json!({"configPath": recorded}).to_string()]).unwrap();
        assert_eq!(config_path(home), *expected);
    }
    assert_eq!(verdict(&written.look(), "model"), "no model set");
    assert_eq!(
        Config::read(home).variables(home),
        [("OPENCLAW_CONFIG_PATH".into(), outside.into())]
    );
}

#[test]
fn a_config_that_is_out_of_sight_is_not_judged() {
    let written = Written::new();
    written.lock(json!({"configPath": "/not/mounted/claw.json", "stateDir": "/data"}));
    let look = written.look();
    assert!(verdict(&look, "config").starts_with("unreadable"));
    assert_eq!(verdict(&look, "model"), "ok");
}
