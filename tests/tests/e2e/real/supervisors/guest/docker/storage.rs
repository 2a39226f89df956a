//! Homes on a bind mount, on a named volume and on virtiofs.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use readiness_tests::binary;
use rusqlite::Connection;

use super::super::super::docker::NAME;
use super::super::super::docker::scenarios;
use super::super::super::site::Site;
use super::super::{Guest, Scope};
use super::run_hermes;
use crate::prober::Printed;
use crate::snapshots::messages_in;

fn add_message(database: &Path) {
    let rows = "INSERT INTO sessions (id, source, started_at) VALUES ('a', 'cli', unixepoch());
        INSERT INTO messages (session_id, role, content, timestamp) VALUES ('a', 'user', 'quince', unixepoch())";
    Connection::open(database).unwrap().execute_batch(rows).unwrap();
}

/// A snapshot of the running gateway brings its database back, for the same owner, and a new gateway takes it.
pub(super) fn snapshot_and_restore(site: &Site<'_>) {
    let (old, database) = (site.check_until_well(), site.home().join("state.db"));
    let owner = database.metadata().unwrap().uid();
    add_message(&database);
    site.prober(&["backup"]).expect_code(0);
    Connection::open(&database).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    fs::File::options().write(true).open(&database).unwrap().write_all_at(&[7; 8192], 0).unwrap();

    site.prober(&["restore", "--database"]).expect_code(0);
    assert_ne!(site.check_until_well(), old);
    assert_eq!((messages_in(&database), database.metadata().unwrap().uid()), (1, owner));
}

#[test]
#[ignore = "needs Docker: run tests/guest"]
fn root_finds_and_restores_a_home_on_a_named_volume() {
    let guest = Guest::enter();
    let (mut site, docker) = guest.docker_site(Scope::System);
    docker.run(&["volume", "create", "data"]);
    let shown = docker.run(&["volume", "inspect", "data"]).json();
    let volume = Path::new(shown[0]["Mountpoint"].as_str().unwrap());
    let fill = r#"cp -a "$1"/. "$2" && chown -R 10000:10000 "$2""#;
    let shell = guest.root().command("sh").args(&["-c", fill, "sh"]);
    shell.arg(site.home()).arg(volume).run().expect_code(0);
    site.volume = Some(volume.into());
    site.set_thresholds("");
    run_hermes(&docker, &format!("--name {NAME} -v data:/opt/data"), "gateway run");
    site.wait_for_gateway();

    scenarios::init(&site);
    snapshot_and_restore(&site);
    let as_user = site.owner.command(binary("prober")).arg("init").run();
    as_user.says("Left out the container hermes");
}

#[test]
#[ignore = "needs virtiofs: run tests/guest"]
fn a_database_on_virtiofs_is_warned_of_and_never_opened() {
    let guest = Guest::enter();
    let mount = guest.root().command("mount").args(&["-t", "virtiofs", "share", "/srv"]);
    mount.run().expect_code(0);
    let mut site = Site::new(guest.root(), guest.root());
    site.volume = Some("/srv/home".into());
    site.set_thresholds("");
    site.owner.write("/srv/home/config.yaml", super::super::CONFIG);
    site.owner
        .write("/srv/home/gateway_state.json", r#"{"gateway_state": "stopped", "pid": 99999}"#);

    // These files are what a writer on the other side looks like: a log, and no lock on it.
    let writer = Connection::open("/root/state.db").unwrap();
    let rows = "PRAGMA journal_mode = WAL; CREATE TABLE messages (content); INSERT INTO messages VALUES ('a')";
    writer.execute_batch(rows).unwrap();
    let names = ["state.db", "state.db-wal", "state.db-shm"];
    for name in names {
        fs::copy(Path::new("/root").join(name), site.home().join(name)).unwrap();
    }
    let read = || names.map(|name| fs::read(site.home().join(name)).unwrap());
    let before = read();

    site.prober(&["doctor"]).says("warn  hermes storage: its home is on virtiofs");
    let check = site.watcher.command(binary("readiness-server"));
    let report = check.args(&["check", "--json", "--home", "/srv/home"]).run().json();
    assert_eq!(report["readiness"]["checks"]["state_db"]["detail"], "on a shared mount");
    site.prober(&["backup"]).expect_code(0).says("it is on virtiofs");
    assert!(read() == before, "the database's files were changed");

    names.iter().for_each(|name| fs::remove_file(site.home().join(name)).unwrap());
    site.prober(&["restore", "--database"]).says("restored state.db");
    assert_eq!(messages_in(&site.home().join("state.db")), 1);
}
