use std::time::{Duration, Instant};

use readiness_api::{Detail, Report};
use readiness_tests::http::{Response, Server};
use readiness_tests::{API_KEY, Fault, Sandbox, wait_for};

use super::{DEAD, Watch, expect_look, faults, look_with, options};

fn runs(report: &Report) -> Option<u64> {
    report.readiness.checks.background_queues.active_api_runs
}

#[test]
fn counts_come_from_the_api_and_end_with_the_process() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let gateway = home.enable_api().start_gateway();
    let watch = Watch::start(home);
    watch.until("no runs", |report| runs(report) == Some(0) && report.version.is_some());
    home.set_faults(&[Fault::Busy(2)]);
    watch.until("two runs", |report| runs(report) == Some(2) && report.gateway_busy);
    gateway.kill();
    let dead = watch.expect(&DEAD);
    assert_eq!((runs(&dead), &dead.version, dead.gateway_busy), (None, &None, false));
}

#[test]
fn requests_keep_their_distance_however_often_it_refreshes() {
    assert!(readiness_probes::Options::default().api_interval >= Duration::from_secs(10));
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.enable_api().start_gateway();
    let (began, interval) = (Instant::now(), Duration::from_millis(500));
    let _watch = Watch::with(home, |it| it.api_interval = interval);
    wait_for("four requests", || home.api_requests().len() >= 4);
    assert!(began.elapsed() >= 3 * interval);
}

#[test]
fn an_api_that_does_not_answer_is_a_hang() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.enable_api().start_gateway();
    home.set_faults(&[Fault::ApiHangs]);
    let mut impatient = options();
    impatient.api_timeout = Duration::from_millis(500);
    // Neither the hang nor its end waits for the next regular question.
    impatient.api_interval = Duration::from_hours(1);
    let watch = Watch::with(home, |it| *it = impatient.clone());
    let hung = [("process", Detail::ApiNotAnswering)];
    assert!(!watch.expect(&hung).is_live());
    wait_for("a look to agree", || faults(&look_with(home, &impatient)) == hung);
    home.set_faults(&[]);
    watch.expect(&[]);
}

#[test]
fn a_key_that_the_gateway_refuses_is_tried_once_and_is_no_fault() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.enable_api().start_gateway();
    let earlier = Watch::start(home);
    earlier.until("counts", |report| runs(report).is_some());
    home.append(".env", "API_SERVER_KEY=changed-since-the-gateway-started\n");
    let watch = Watch::start(home);
    watch.until("the version, which needs no key", |report| report.version.is_some());
    assert_eq!(runs(&watch.expect_steadily(&[])), None);
    assert_eq!(runs(&earlier.expect(&[])), Some(0));
    let with_new_key = |request: &&readiness_tests::http::Request| {
        format!("{request:?}").contains("changed-since")
    };
    assert_eq!(home.api_requests().iter().filter(with_new_key).count(), 1);
}

#[test]
fn the_key_goes_to_no_other_listener() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let gateway = home.enable_api().start_gateway();
    let stranger = Server::start(|_| Response::new(200));
    home.write(
        ".env",
        format!("API_SERVER_KEY={API_KEY}\nAPI_SERVER_PORT={}\n", stranger.address().port()),
    );
    Watch::start(home).expect_steadily(&[]);
    gateway.kill();
    expect_look(home, &DEAD);
    assert!(stranger.requests().is_empty());
}

#[test]
fn a_gateway_is_not_made_to_read_a_config_that_would_hang_it() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.enable_api().start_gateway();
    home.write("config.yaml", "#".repeat(2 << 20));
    let report = expect_look(home, &[("config", Detail::ConfigPastLimits)]);
    assert_eq!((runs(&report), report.version.is_some()), (None, true));
}

#[test]
fn settings_as_people_save_them_give_the_same_counts() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.enable_api().start_gateway();
    let env = home
        .read(".env")
        .replace("API_", "export API_")
        .replace('=', " = \"")
        .replace('\n', "\" # note\r\n");
    let utf16: Vec<u8> =
        format!("\u{feff}{env}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    home.write("config.yaml", "\u{feff}---\r\nmodel: ''\r\nmodel: m # last wins\r\n");
    for saved in [format!("\u{feff}{env}").into_bytes(), utf16] {
        home.write(".env", saved);
        assert_eq!(runs(&expect_look(home, &[])), Some(0));
    }
}
