//! The promises of the harness itself.

use std::io::ErrorKind;
use std::time::Duration;

use readiness_tests::http::{self, Request, Response, Server};
use readiness_tests::{Fault, Port, Sandbox};
use serde_json::json;

#[test]
fn a_command_sees_only_the_sandboxs_environment() {
    let sandbox = Sandbox::new();
    let output = sandbox.command("env").run().expect_code(0);
    let names: Vec<_> = output.stdout.lines().filter_map(|line| line.split('=').next()).collect();
    assert_eq!(names, ["HOME", "PATH", "READINESS_LISTEN", "TMUX_TMPDIR"]);
}

#[test]
fn a_script_replaces_a_program_on_the_path() {
    let sandbox = Sandbox::new();
    sandbox.command("systemctl").run().expect_code(1);
    sandbox.install_script("systemctl", "echo \"$1\"; echo oops >&2; exit 4");
    let output = sandbox.command("systemctl").arg("show").run();
    assert_eq!((output.code, &*output.stdout, &*output.stderr), (4, "show\n", "oops\n"));
}

#[test]
fn dropping_a_sandbox_ends_even_a_frozen_gateway_that_another_program_started() {
    let sandbox = Sandbox::new();
    let home = sandbox.home().clone();
    home.set_faults(&[Fault::Child, Fault::ChildInOwnSession]);
    sandbox.command("sh").args(&["-c", "hermes gateway run &"]).run().expect_code(0);
    let gateway = home.wait_for_gateway("running");
    gateway.freeze();
    let children = home.children();
    assert_eq!(children[0].session(), gateway.session());
    assert_eq!(children[1].session(), Some(children[1].pid));

    drop(sandbox);
    assert!(!gateway.is_alive() && !children[0].is_alive() && !children[1].is_alive());
    assert!(!home.path().exists());
}

#[test]
fn a_reserved_port_refuses_connections_until_it_has_a_server() {
    let port = Port::reserve();
    let refusal = Request::get(&port.url("/")).try_send(Duration::from_secs(60)).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::ConnectionRefused);
    let _server = Server::start_on(port.address(), |_| Response::new(204)).unwrap();
    assert_eq!(http::get(&port.url("/")).status, 204);
}

#[test]
fn a_server_records_requests_and_can_withhold_its_answer() {
    let server = Server::start(|request| match request.path.as_str() {
        "/hang" => Response::hang(),
        "/hang-up" => Response::hang_up(),
        _ => Response::new(201).with_json(&request.json()),
    });
    assert_eq!(Request::post(&server.url("/echo"), &json!(["é"])).send().json(), json!(["é"]));
    let failure =
        |path, timeout| Request::get(&server.url(path)).try_send(timeout).unwrap_err().kind();
    assert_eq!(failure("/hang-up", Duration::from_secs(60)), ErrorKind::UnexpectedEof);
    assert_eq!(failure("/hang", Duration::from_millis(200)), ErrorKind::WouldBlock);
    assert_eq!(server.wait_for_requests(3)[2].path, "/hang");
}
