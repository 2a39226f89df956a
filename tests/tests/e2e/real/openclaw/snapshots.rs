//! Snapshots of a real OpenClaw, and its conversation after a restore.

use std::fs;
use std::os::unix::fs::FileExt;

use readiness_tests::real::with_openclaw;

use super::{BRISK, until_it_says};
use crate::prober::{Printed, check, configure, run};
use crate::snapshots::{listed, make_due};

const SHARED: &str = "state/openclaw.sqlite";
const OF_AGENT: &str = "agents/main/agent/openclaw-agent.sqlite";

#[test]
#[ignore = "needs OpenClaw: run tests/real-world"]
fn each_database_and_an_outside_workspace_come_back_from_their_last_good_copy() {
    with_openclaw(|lab, claw| {
        configure(lab, BRISK, "[[target]]\nkind = 'openclaw'");
        let memory = lab.write("work/MEMORY.md", "The word is quince.");
        claw.configure(|config| config["agents"]["defaults"]["workspace"] = "~/work".into());
        let first = claw.start_gateway();
        let ask = |question: &str| {
            claw.telegram.ask(9, question, "Done");
            lab.model.wait_for_question(question);
            lab.model.question_with(question)
        };
        ask("Remember the walrus");
        run(lab, &["logs"], 0).says("INFO");
        let add_jobs = "INSERT INTO cron_jobs (store_key, job_id, name, enabled, payload_kind, job_json, updated_at)
            SELECT 'old', value, value, 0, 'agentTurn', '{\"schedule\": {\"kind\": \"cron\"}}', 0
            FROM json_each('[\"brief\", \"tidy\"]')";
        let in_shared = |sql| {
            rusqlite::Connection::open(claw.home.join(SHARED)).unwrap().execute_batch(sql).unwrap()
        };
        in_shared(add_jobs);
        run(lab, &["backup"], 0).says("verified");
        check(lab, 0);
        in_shared("DELETE FROM cron_jobs WHERE store_key = 'old'");
        check(lab, 1).says("has lost 2 of 2 (brief, tidy)");
        run(lab, &["backup", "--accept"], 0);

        fs::remove_dir_all(lab.path("work")).unwrap();
        check(lab, 1).says("work/MEMORY.md is gone");
        run(lab, &["restore", "--all"], 0);
        assert_eq!(fs::read_to_string(&memory).unwrap(), "The word is quince.");
        assert_eq!(claw.gateway(), Some(first));

        // What is said after the last good snapshot stays, since only the shared database is at fault.
        ask("Remember the narwhal");
        let shared = fs::File::options().write(true).open(claw.home.join(SHARED)).unwrap();
        shared.write_all_at(&[0xA5; 16], 0).unwrap();
        drop(shared);
        until_it_says(lab, &[], "bad header");
        run(lab, &["backup"], 1).says(&format!("{SHARED} is damaged"));
        run(lab, &["restore", "--database"], 0)
            .says(&format!("restored {SHARED} from"))
            .says("back online");
        let context = ask("First question");
        assert!(context.contains("walrus") && context.contains("narwhal"), "{context}");

        run(lab, &["backup"], 0);
        let good = listed(lab)[0]["id"].as_str().unwrap().to_owned();
        fs::remove_file(claw.home.join(OF_AGENT)).unwrap();
        make_due(lab);
        check(lab, 1);
        run(lab, &["backup"], 1).says("history has vanished");
        run(lab, &["restore", "--database"], 0)
            .says(&format!("restored {OF_AGENT} from the snapshot {good}"));
        assert!(ask("Second question").contains("narwhal"));
    });
}
