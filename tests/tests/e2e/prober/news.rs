//! A fault that has been paged hides no other: each subject and each new cause is news.

use std::fs;

use readiness_tests::{Fault, wait_for};
use serde_json::json;

use super::{Printed, check, fail_jobs, fields, pass_time, run, summary, watched};
use crate::pages::services::{Kind, Service};
use crate::snapshots::{make_due, with_data};

#[test]
fn a_second_job_that_fails_is_paged_and_each_ends_by_itself() {
    let hook = Service::start(Kind::Webhook);
    let sandbox = watched("", &format!("[[target]]\nbackup_every = 0\n{}", hook.table()));
    fail_jobs(sandbox.home(), &["trivia"]);
    check(&sandbox, 1);
    hook.got(&["trivia (job failed)"]);
    fail_jobs(sandbox.home(), &["trivia", "payroll"]);
    check(&sandbox, 1);
    let keys = hook.state().taken[0]["notices"][0]["findings"].clone();
    assert_eq!(keys, json!(["jobs: job failed (payroll)"]));
    hook.got(&["needs attention: jobs: payroll (job failed)"]);
    fail_jobs(sandbox.home(), &["payroll"]);
    check(&sandbox, 1);
    hook.got(&["no longer has this trouble: jobs: trivia"]);

    fail_jobs(sandbox.home(), &["payroll", "payroll"]);
    check(&sandbox, 1);
    hook.got(&["jobs: payroll #2 (job failed)"]);
    fail_jobs(sandbox.home(), &["payroll"]);
    check(&sandbox, 1);
    hook.got(&["no longer"]);
    let jobs = sandbox.home().read("cron/jobs.json");
    for (error, pages) in
        [("no key at 12:00:01", &["no key"][..]), ("no key at 12:05:01", &[]), ("exit 3", &[])]
    {
        sandbox.home().write("cron/jobs.json", jobs.replace("exit 3", error));
        check(&sandbox, 1);
        hook.got(pages);
    }
}

#[test]
fn a_platform_that_never_connected_hides_no_other() {
    let sandbox = watched("degraded_after_seconds = 0\ndegraded_restart_after_seconds = 0", "");
    let home = sandbox.home();
    let retrying = |names: &[&str]| {
        let all = ["irc", "telegram", "whatsapp"].map(|name| match names.contains(&name) {
            true => Fault::PlatformRetrying(name.into()),
            false => Fault::PlatformConnected(name.into()),
        });
        home.set_faults(&all);
        wait_for("the platforms", || {
            let state = |name: &str| home.state()["platforms"][name]["state"].clone();
            state("irc") == "connected" && names.iter().all(|name| state(name) == "retrying")
        });
    };
    retrying(&["whatsapp"]);
    check(&sandbox, 1).says("needs attention: platforms: platform not connected (whatsapp is");
    retrying(&["whatsapp", "telegram"]);
    check(&sandbox, 1).says("needs attention: platforms: platform not connected (telegram is");
}

#[test]
fn a_snapshot_that_cannot_be_made_is_news_after_one_that_was_not_handed_over() {
    let sandbox = with_data(
        "backup_dir = '~/volume'\nafter_backup_command = ['sh', '-c', 'test ! -e refuse']",
    );
    let hook = Service::start(Kind::Webhook);
    let config = fs::read_to_string(sandbox.path(".config/readiness/prober.toml")).unwrap();
    sandbox.write_config(&(config + &hook.table()));
    let next_snapshot = |words: &str| {
        sandbox.home().write("SOUL.md", words);
        make_due(&sandbox);
        check(&sandbox, 1);
        check(&sandbox, 1);
    };
    sandbox.write("refuse", "");
    next_snapshot("One.");
    hook.got(&["after_backup_command"]);
    fs::rename(sandbox.path("volume"), sandbox.path("unmounted")).unwrap();
    sandbox.write("volume", "");
    next_snapshot("Two.");
    hook.got(&["needs attention: no snapshot was made"]);
}

#[test]
fn a_database_that_is_lost_again_just_after_its_restore_is_paged_again() {
    let (sandbox, hook) = (with_data(""), Service::start(Kind::Webhook));
    super::configure(&sandbox, "resolve_after_seconds = 300", &hook.table());
    let delete = || {
        let files = ["state.db", "state.db-wal", "state.db-shm"].map(|it| sandbox.home().join(it));
        files.iter().for_each(|file| drop(fs::remove_file(file)));
        check(&sandbox, 1);
    };
    delete();
    hook.got(&["state_db: deleted"]);
    run(&sandbox, &["restore", "--database"], 0);
    check(&sandbox, 0);
    hook.state().taken.clear();
    pass_time(&sandbox, 60);
    delete();
    hook.got(&["state_db: deleted"]);
    let latest = &summary(&sandbox)["targets"][0]["incidents"][0];
    assert_eq!(fields(latest, "cause outcome told"), json!(["lost data", "open", ["webhook"]]));
}
