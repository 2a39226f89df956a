//! The sockets of a later Hermes's event loop, which each test serves beside the stand-in.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use readiness_api::Detail;
use readiness_tests::{Fault, Home, Sandbox, wait_for, wait_for_some};

use super::{Watch, edit, expect_look, faults, look_with, options};

const BEAT: &str = "state/gateway.heartbeat";
const BLOCKED: [(&str, Detail); 1] = [("process", Detail::LoopBlocked)];

/// Starts a gateway, and gives its loop's socket and its control socket.
fn start(home: &Home) -> [UnixListener; 2] {
    let pid = home.start_gateway().process().pid;
    home.set_faults(&[Fault::NoHeartbeat]);
    [&format!("state/gateway.loop-tick.{pid}.sock"), "gateway.sock"].map(|name| {
        let listener = UnixListener::bind(home.join(name)).unwrap();
        listener.set_nonblocking(true).unwrap();
        listener
    })
}

fn answer(socket: &UnixListener) {
    let (mut stream, _) = wait_for_some("a question", || socket.accept().ok());
    let _ = stream.write_all(b"1");
}

#[test]
fn a_healthy_gateway_gets_one_question_in_an_interval_and_none_beside_its_api() {
    let sandbox = Sandbox::new();
    let [tick, _control] = start(sandbox.home());
    let (began, interval) = (Instant::now(), Duration::from_millis(300));
    let _watch = Watch::with(sandbox.home(), |it| it.api_interval = interval);
    (0..4).for_each(|_| answer(&tick));
    assert!(began.elapsed() >= 3 * interval);

    let with_api = sandbox.add_home("with-api");
    let sockets = start(with_api.enable_api());
    let _watch = Watch::start(&with_api);
    wait_for("three requests", || with_api.api_requests().len() >= 3);
    assert!(sockets.iter().all(|socket| socket.accept().is_err()));
}

#[test]
fn silence_is_a_hang_even_with_a_full_backlog_unless_the_other_socket_answers() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    let [tick, control] = start(home);
    rustix::net::listen(&tick, 0).unwrap();
    let mut hasty = options();
    hasty.api_timeout = Duration::from_millis(50);
    for _ in 0..3 {
        assert!(look_with(home, &hasty).has(Detail::LoopBlocked));
    }

    while control.accept().is_ok() {}
    std::thread::scope(|scope| {
        let look = scope.spawn(|| look_with(home, &options()));
        let (mut stream, _) = wait_for_some("a question", || control.accept().ok());
        stream.write_all(b"{}\n").unwrap();
        assert!(look.join().unwrap().is_live());
    });
}

#[test]
fn a_port_in_the_heartbeat_is_asked_and_with_no_sign_of_life_the_check_is_blind() {
    let sandbox = Sandbox::new();
    let home = sandbox.home();
    home.start_gateway();
    wait_for("a heartbeat", || home.join(BEAT).exists());
    home.set_faults(&[Fault::NoHeartbeat]);
    edit(home, "gateway_state.json", |state| state["code_version"] = "0.19.0".into());
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    edit(home, BEAT, |beat| {
        beat["loop_tick_tcp_port"] = silent.local_addr().unwrap().port().into()
    });
    Watch::with(home, |it| it.api_timeout = Duration::from_millis(50)).expect(&BLOCKED);

    std::fs::remove_file(home.join(BEAT)).unwrap();
    // It has gone on writing its state, so it is past its start.
    let written = jiff::Timestamp::now() + Duration::from_mins(2);
    edit(home, "gateway_state.json", |state| state["updated_at"] = written.to_string().into());
    expect_look(home, &[]);
    let mut later = options();
    later.heartbeat_stale_after = Duration::ZERO;
    assert_eq!(faults(&look_with(home, &later)), [("gateway", Detail::NotUnderstood)]);
}
