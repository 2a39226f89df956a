//! Pages over real TLS, from a disk that is really full, and set up on a real terminal.

use readiness_tests::real::isolated;
use readiness_tests::{Cmd, Port, Sandbox, binary};

use super::haproxy;
use crate::pages::services::{Kind, Service, TOKEN};
use crate::pages::{DOWN, PAGE_ONLY, bereaved};
use crate::prober::{Printed, check, configure, kill_gateway, run};

fn shell(sandbox: &Sandbox, script: &str) -> readiness_tests::Output {
    sandbox.command("/bin/sh").args(&["-c", script]).run().expect_code(0)
}

/// Writes `~/chain` and `~/key`, self-signed for 127.0.0.1.
pub(super) fn make_certificate(sandbox: &Sandbox) {
    let make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key -out chain \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    shell(sandbox, make);
}

/// One of the servers that take pages.
pub(super) fn server_program(sandbox: &Sandbox, name: &str) -> Cmd {
    let folder = std::env::var("READINESS_PAGE_SERVERS").expect("tests/real-world sets it");
    sandbox.command(format!("{folder}/bin/{name}"))
}

#[test]
#[ignore = "needs HAProxy and OpenSSL: run tests/real-world"]
fn over_https_a_page_waits_until_the_certificate_is_trusted() {
    let (service, front) = (Service::start(Kind::Telegram), Port::reserve());
    let (outer, inner) = (front.address(), service.server.address());
    let table = service.table().replace(&format!("http://{inner}"), &format!("https://{outer}"));
    let sandbox = bereaved(&table);
    make_certificate(&sandbox);
    shell(&sandbox, "cat chain key >both.pem");
    let config = format!(
        "listen tls\n bind {outer} ssl crt {}\n server stand-in {inner}\n",
        sandbox.path("both.pem").display()
    );
    haproxy::wait_until_listening(&haproxy::start(&sandbox, &config, &[]), &front);

    check(&sandbox, 2);
    let status = run(&sandbox, &["status"], 2);
    assert!(!status.says("certificate").stdout.contains(TOKEN));
    assert!(service.server.requests().is_empty());
    sandbox.prober(&[]).env("SSL_CERT_FILE", sandbox.path("chain")).run().expect_code(2);
    service.got(&[DOWN]);
}

#[test]
#[ignore = "needs namespaces: run tests/real-world"]
fn on_a_full_disk_pages_are_kept_and_no_command_runs_twice_even_after_a_reboot() {
    isolated(|| {
        let (service, sandbox) = (Service::start(Kind::Discord), Sandbox::new());
        let state = sandbox.state_dir().display().to_string();
        let empty_the_spare_folder = || shell(&sandbox, "mount -t tmpfs tmpfs /dev/shm");
        empty_the_spare_folder();
        shell(&sandbox, &format!("mkdir -p {state} && mount -t tmpfs -o size=1m tmpfs {state}"));
        configure(&sandbox, PAGE_ONLY, &service.obeying());
        sandbox.home().start_gateway();
        check(&sandbox, 0);
        shell(&sandbox, &format!("! cat /dev/zero >{state}/filler"));

        kill_gateway(sandbox.home());
        service.answer_all(Some(readiness_tests::http::Response::new(502)));
        check(&sandbox, 2);
        service.answer_all(None);
        service.say("help");
        check(&sandbox, 2);
        check(&sandbox, 2);
        let page = service.got(&["cannot write", DOWN, "this list"]).concat();
        assert!(page.contains("No space left"), "{page}");

        empty_the_spare_folder();
        check(&sandbox, 2);
        assert!(!service.texts().concat().contains("this list"));
    });
}

#[test]
#[ignore = "needs `script`: run tests/real-world"]
fn on_a_terminal_init_asks_until_it_understands() {
    let (service, sandbox) = (Service::start(Kind::Telegram), Sandbox::new());
    sandbox.home().start_gateway();
    let variables = format!("TELEGRAM_BOT_TOKEN={TOKEN}\nTELEGRAM_HOME_CHANNEL=-5\n");
    sandbox.home().append(".env", &variables);
    let (prober, url) = (binary("prober"), service.server.url(""));
    let init = format!("{} init --api-url {url}", prober.display());
    let answer = |lines: &str| {
        let _ = std::fs::remove_dir_all(sandbox.path(".config"));
        let script = format!("printf '{lines}' | script -qec '{init}' /dev/null");
        sandbox.command("sh").args(&["-c", &script]).run()
    };
    for (lines, pages) in [
        ("", &[][..]),
        ("No\n", &[]),
        ("4\n", &[]),
        ("webhook\nskip\n", &[]),
        ("2.\n1\n", &["test page"]),
        ("9\nwhat\n Telegram \nyes\n", &["test page"]),
    ] {
        answer(lines).expect_code(0).says("telegram  the agent's own bot").says("to -5");
        service.got(pages);
    }
    answer("2\nno\n").expect_code(1).says("Then run `prober notify-test`");

    let hook = Service::start(Kind::DiscordHook);
    let address = hook.server.url("/api/webhooks/5/a-long-and-private-path");
    hook.state().meddle = Some(Box::new(|_| Some(readiness_tests::http::Response::new(204))));
    for lines in [format!("discord\nmine\n<{address}>\n\n"), format!("{address}\ny\n")] {
        answer(&lines).expect_code(0).says("discord: sent");
        let config = std::fs::read_to_string(sandbox.path(".config/readiness/prober.toml"));
        assert!(!config.unwrap().contains("private-path"));
    }
    assert_eq!(hook.server.requests().len(), 2);
}
