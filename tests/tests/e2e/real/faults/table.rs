//! The one table of faults. Each entry becomes a test, which fails unless its scenario has confirmed
//! exactly the faults listed. A name in this table is therefore a fault that was really injected.

use std::collections::BTreeSet;
use std::sync::Mutex;

use readiness_tests::real::{Lab, with_hermes};

/// `with_hermes` gives each test a process of its own, so this holds the faults of one scenario.
static CONFIRMED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());

pub(super) fn record_confirmed(fault: &'static str) {
    CONFIRMED.lock().unwrap().insert(fault);
}

fn run(scenario: fn(&Lab), faults: &[&'static str]) {
    with_hermes(|lab| {
        scenario(lab);
        let listed: BTreeSet<_> = faults.iter().copied().collect();
        assert_eq!(*CONFIRMED.lock().unwrap(), listed, "confirmed (left) and listed (right)");
    });
}

macro_rules! fault_tests {
    ($($module:ident::$scenario:ident => [$($fault:literal,)+],)+) => {
        pub(super) const FAULTS: &[&str] = &[$($($fault,)+)+];

        $(
            #[test]
            #[ignore = "needs Hermes: run tests/real-world"]
            fn $scenario() {
                run(super::$module::$scenario, &[$($fault),+]);
            }
        )+
    };
}

fault_tests! {
    storage::damage_to_the_database => [
        "database header overwritten",
        "database header overwritten, hidden by the WAL",
        "database cut in half",
        "root page of a table overwritten",
        "page deep in a table overwritten",
        "write lock never released",
    ],
    storage::loss_of_the_database => [
        "database cut to zero bytes",
        "database deleted",
        "database replaced",
        "folder in the database's place",
    ],
    storage::a_database_that_the_gateway_may_not_write => [
        "database read-only",
        "-wal and -shm closed to the gateway's user",
        "history not saved during a turn",
    ],
    storage::a_disk_that_runs_out => [
        "disk 92% full",
        "small disk with 10 MiB left",
        "no inodes left",
    ],
    gateway::faults_of_the_config => [
        "config with a syntax error",
        "config that is a list",
        "no model",
    ],
    gateway::a_refused_account_and_a_damaged_state_file => [
        "model key rejected",
        "model account out of credit",
        "state file damaged",
    ],
    gateway::faults_of_the_process => [
        "draining on request",
        "stopped by SIGSTOP",
        "killed",
    ],
    turns::turns_that_get_no_answer => [
        "model never answers",
        "tool never returns",
        "model answers with no content",
    ],
    turns::turns_that_the_provider_refuses => [
        "model answers 400",
        "model answers 401",
        "model answers 429",
    ],
    turns::a_provider_that_is_retried_and_a_pause => [
        "model answers 503, and is retried",
        "paused on purpose",
    ],
    profiles::a_profile_that_is_made_while_the_gateway_runs => [
        "job of a new profile fails",
    ],
    profiles::faults_in_another_profile => [
        "job of another profile fails",
        "turns of another profile fail",
        "replies of another profile refused",
    ],
    turns::replies_that_do_not_arrive => [
        "every reply to the only chat refused",
        "Telegram refuses every reply",
    ],
    abilities::a_lost_server_model_and_chat => [
        "MCP server fails to start",
        "one turn on the fallback model",
        "fallback model answers every turn",
        "one turn fails in one chat",
        "every turn fails in one chat",
    ],
    abilities::bots_that_cannot_hear => [
        "one 409 just after a start",
        "second poller has one of two bots' tokens",
        "token of one of two bots revoked",
        "token of every bot revoked, with no API",
    ],
    gateway::platforms_that_cannot_listen => [
        "one platform cannot connect",
        "no platform can connect",
        "API port taken at start",
    ],
    jobs::scheduled_jobs_that_go_wrong => [
        "scheduled job fails",
        "job's result not delivered",
        "job that runs once fails",
        "job with no usable schedule",
        "file of jobs damaged",
    ],
    usage::spending_and_loops => [
        "two bots answer each other",
        "over 20 USD in a day",
        "over 20 million tokens in a day",
        "same tool call 22 times",
    ],
    resources::descriptors_that_run_out => [
        "120 of 128 descriptors open",
    ],
    gateway::faults_that_show_only_with_time => [
        "scheduler blocked",
        "scheduler fails at every tick",
        "frozen in another container",
        "frozen in another container, with no API",
    ],
}
