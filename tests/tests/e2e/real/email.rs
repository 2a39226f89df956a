//! Email, through a real SMTP server: Mailpit.

use readiness_tests::http::{Request, get};
use readiness_tests::real::isolated;
use readiness_tests::{Output, Port, Running, Sandbox, Signal};
use serde_json::{Value, json};

use super::haproxy::wait_until_listening;
use super::pages::{make_certificate, server_program};
use crate::pages::{
    BACK, DOWN, PAGE_ONLY, backdate_wait, bereaved, revive, reword_page, wait_seconds,
};
use crate::prober::{Printed, check, configure, journal, kill_gateway, pass_time, run};

const PASSWORD: &str = "open-sesame";
const WITH_TLS: &str = "--smtp-tls-cert chain --smtp-tls-key key --smtp-auth-file users";
const PLAIN: &str = "to = 'ops@example.com'\nencryption = 'none'";

struct Mailpit {
    smtp: Port,
    api: Port,
}

struct Mail {
    headers: Value,
    text: String,
}

impl Mailpit {
    fn reserve() -> Mailpit {
        Mailpit { smtp: Port::reserve(), api: Port::reserve() }
    }

    fn table(&self, settings: &str) -> String {
        let port = self.smtp.address().port();
        format!(
            "[[channel]]\nkind = 'email'\nserver = '127.0.0.1'\nport = {port}\n\
             from = 'Pröber <prober@example.com>'\n{settings}\n"
        )
    }

    fn start(&self, sandbox: &Sandbox, flags: &str) -> Running {
        make_certificate(sandbox);
        sandbox.write("users", format!("prober@example.com:{PASSWORD}\n"));
        let flags = format!(
            "--smtp {} --listen {} --database mail.db --disable-version-check --smtp-disable-rdns \
             --enable-chaos {flags}",
            self.smtp.address(),
            self.api.address()
        );
        let flags: Vec<_> = flags.split_whitespace().collect();
        let server = server_program(sandbox, "mailpit").args(&flags).start();
        [&self.smtp, &self.api].into_iter().for_each(|port| wait_until_listening(&server, port));
        server
    }

    fn answer_senders_with(&self, code: Option<u16>) {
        let trigger =
            json!({"ErrorCode": code.unwrap_or(451), "Probability": code.map_or(0, |_| 100)});
        let mut request =
            Request::post(&self.api.url("/api/v1/chaos"), &json!({"Sender": trigger}));
        request.method = "PUT".into();
        assert_eq!(request.send().status, 200);
    }

    /// Asserts that it has one email for each of `parts`, in order.
    #[track_caller]
    fn has(&self, parts: &[&str]) -> Vec<Mail> {
        let ask = |path: &str| get(&self.api.url(&format!("/api/v1/{path}"))).json();
        let list = ask("messages");
        let each = list["messages"].as_array().unwrap().iter().rev().map(|summary| {
            let path = format!("message/{}", summary["ID"].as_str().unwrap());
            let text = ask(&path)["Text"].as_str().unwrap().replace("\r\n", "\n");
            assert_eq!(summary["Bcc"].as_array().map_or(0, Vec::len), 0, "{summary}");
            let mut headers = ask(&format!("{path}/headers"));
            headers["Subject"][0] = summary["Subject"].clone();
            Mail { headers, text }
        });
        let mails: Vec<_> = each.collect();
        let texts: Vec<_> = mails.iter().map(|mail| &mail.text).collect();
        assert_eq!(texts.len(), parts.len(), "{texts:#?}");
        texts.iter().zip(parts).for_each(|(text, part)| assert!(text.contains(part), "{texts:#?}"));
        mails
    }
}

impl Mail {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers[name][0].as_str()
    }
}

#[track_caller]
fn run_trusting(sandbox: &Sandbox, args: &[&str], code: i32) -> Output {
    sandbox.prober(args).env("SSL_CERT_FILE", sandbox.path("chain")).run().expect_code(code)
}

#[test]
#[ignore = "needs Mailpit: run tests/real-world"]
fn a_page_waits_for_a_trusted_certificate_and_the_right_password() {
    isolated(|| {
        for encryption in ["starttls", "tls"] {
            let server = Mailpit::reserve();
            let sandbox = bereaved(&server.table(&format!(
                "to = 'ops@example.com'\nencryption = '{encryption}'\npassword = '{PASSWORD}-not'"
            )));
            server.start(&sandbox, &format!("{WITH_TLS} --smtp-require-{encryption}"));
            check(&sandbox, 2);
            run(&sandbox, &["status"], 2).says("certificate");
            run_trusting(&sandbox, &[], 2);
            let status = run(&sandbox, &["status"], 2);
            status.says("do not reach the channel email (the login: SMTP 535");
            assert!(!(status.stdout + &journal(&sandbox)).contains(PASSWORD));

            sandbox.write("password", format!("{PASSWORD}\r\n"));
            let settings = format!(
                "to = 'ops@example.com'\nencryption = '{encryption}'\npassword = {{ file = '~/password' }}"
            );
            configure(&sandbox, PAGE_ONLY, &server.table(&settings));
            server.has(&[]);
            run_trusting(&sandbox, &["notify-test"], 0).says("email: sent");
            server.has(&["test page", DOWN]);
        }
    });
}

#[test]
#[ignore = "needs Mailpit: run tests/real-world"]
fn a_server_with_no_starttls_gets_neither_password_nor_page() {
    isolated(|| {
        let (server, sandbox) = (Mailpit::reserve(), Sandbox::new());
        server.start(&sandbox, "--smtp-auth-file users --smtp-auth-allow-insecure");
        sandbox.write_config(
            &server.table(&format!("to = 'ops@example.com'\npassword = '{PASSWORD}'")),
        );
        run_trusting(&sandbox, &["notify-test"], 3).says("refused: STARTTLS");
        server.has(&[]);
    });
}

#[test]
#[ignore = "needs Mailpit: run tests/real-world"]
fn each_incident_and_each_finding_is_one_thread() {
    isolated(|| {
        let server = Mailpit::reserve();
        let sandbox = bereaved(&server.table(PLAIN));
        server.start(&sandbox, "");
        check(&sandbox, 2);
        pass_time(&sandbox, 86_400);
        check(&sandbox, 2);
        revive(&sandbox, 0);
        let good = sandbox.home().read("config.yaml");
        for (config, code) in [("- a list", 1), (&good, 0)] {
            sandbox.home().write("config.yaml", config);
            check(&sandbox, code);
        }
        kill_gateway(sandbox.home());
        check(&sandbox, 2);
        run(&sandbox, &["doctor"], 0).says("takes the sender and every recipient");

        let mails = server.has(&[DOWN, "dead", BACK, "needs attention", "no longer", DOWN]);
        for (mail, first) in mails.iter().zip([None, Some(0), Some(0), None, Some(3), None]) {
            let first = first.map(|index| &mails[index]);
            let id = first.map(|first| first.header("Message-Id").unwrap());
            assert_eq!((mail.header("In-Reply-To"), mail.header("References")), (id, id));
            let subject = match first {
                Some(first) => &format!("Re: {}", first.header("Subject").unwrap()),
                None => mail.text.lines().next().unwrap(),
            };
            assert_eq!(mail.header("Subject"), Some(subject));
        }
    });
}

#[test]
#[ignore = "needs Mailpit: run tests/real-world"]
fn outside_text_adds_no_header_and_ends_no_message() {
    isolated(|| {
        let server = Mailpit::reserve();
        let sandbox = bereaved(&server.table(PLAIN));
        check(&sandbox, 2);
        let headline = "is é\r\nBcc: eve@example.com\nX-Added: 1 =?utf-8?q?=0A?=";
        let details = [".", "RCPT TO:<eve@example.com>", "..", &"😀".repeat(500), "the end"];
        reword_page(&sandbox, "email", headline, &details);
        server.start(&sandbox, "");
        revive(&sandbox, 0);
        for mail in server.has(&[&details.join("\n"), BACK]) {
            let subject = mail.header("Subject").unwrap();
            assert!(subject.contains("is é  Bcc: eve@example.com X-Added: 1"), "{subject}");
            assert!(!subject.contains(char::is_control), "{subject:?}");
            assert_eq!((mail.header("Bcc"), mail.header("X-Added")), (None, None));
        }
    });
}

#[test]
#[ignore = "needs Mailpit: run tests/real-world"]
fn a_temporary_failure_is_waited_out_and_a_refused_recipient_holds_up_no_other_and_loses_no_page() {
    isolated(|| {
        let server = Mailpit::reserve();
        let to = "to = ['gone@example.com', 'Ops, Night <ops@example.com>']\nencryption = 'none'";
        let sandbox = bereaved(&server.table(to));
        let refusing = server.start(&sandbox, "--smtp-allowed-recipients ^ops@");
        server.answer_senders_with(Some(451));
        check(&sandbox, 2);
        assert!(wait_seconds(&sandbox, "email") >= Some(30));
        server.answer_senders_with(None);
        backdate_wait(&sandbox, "email", 3601);
        check(&sandbox, 2);
        check(&sandbox, 2);
        revive(&sandbox, 3);
        let refused = "Not everyone has this page yet: gone@example.com: SMTP 550";
        let fault = "pages do not reach the channel email to gone@example.com";
        server.has(&[refused, fault, BACK]);
        run(&sandbox, &["doctor"], 1).says("FAIL  channel email: gone@example.com: SMTP 550");
        run(&sandbox, &["status"], 3).says("3 page(s) wait for the channel email to gone@");

        refusing.end_with(Signal::TERM);
        std::fs::remove_file(sandbox.path("mail.db")).unwrap();
        // It would refuse a second copy for the other.
        server.start(&sandbox, "--smtp-allowed-recipients ^gone@");
        sandbox.prober(&[]).run();
        let mails = server.has(&[DOWN, fault, BACK, "no longer has this trouble"]);
        assert_eq!(mails[2].header("In-Reply-To"), mails[0].header("Message-Id"));
        assert!(mails[..3].iter().all(|mail| !mail.text.contains("Not everyone")));
        run(&sandbox, &["notify-test"], 3).says("refused: ops@example.com");
    });
}
