//! A target with `discover`, against CoreDNS. `status_page::many_hosts` has the same with 200 sidecars.

use std::net::SocketAddr;

use readiness_tests::http::{Response, Server};
use readiness_tests::real::{NameServer, isolated, start_sidecar_of_many};
use readiness_tests::{Sandbox, wait_for};
use serde_json::{Value, json};

use crate::prober::{Printed, check, pass_time, run, state_files, summary};

const TOKEN: &str = "the-token-of-this-fleet";

/// One real sidecar, which answers for every member at any address of loopback.
struct Site {
    sandbox: Sandbox,
    chat: Server,
}

impl Site {
    fn start(settings: &str) -> Self {
        let sandbox = Sandbox::new();
        NameServer::use_as_a_pod_would(&sandbox);
        sandbox.home().start_gateway();
        start_sidecar_of_many(&sandbox, 8641, TOKEN);
        let site = Self { sandbox, chat: Server::start(|_| Response::new(200)) };
        site.configure(settings);
        site
    }

    fn configure(&self, settings: &str) {
        self.sandbox.write_config(&format!(
            "host = 'k8s'\n[thresholds]\nrecheck_interval_seconds = 0\nresolve_after_seconds = 0\n\
             [[target]]\ndiscover = 'pods'\ntoken = '{TOKEN}'\n{settings}\n\
             [[channel]]\nkind = 'webhook'\nurl = '{}'\n",
            self.chat.url("/")
        ));
    }

    fn records(pods: &[&str]) -> String {
        let address = |n| SocketAddr::from(([127, 0, 1, n], 8641));
        pods.iter().zip(1..).map(|(pod, n)| NameServer::records("pods", pod, address(n))).collect()
    }

    fn list(&self, pods: &[&str]) -> NameServer {
        NameServer::listing(&self.sandbox, &Self::records(pods))
    }

    /// The titles of the pages that five minutes of runs send. The last run must exit with `code`.
    #[track_caller]
    fn pages_in_five_minutes(&self, code: i32) -> Vec<String> {
        let before = self.chat.requests().len();
        for _ in 0..4 {
            self.sandbox.prober(&[]).run();
            pass_time(&self.sandbox, 75);
        }
        check(&self.sandbox, code);
        let title = |body: &str| serde_json::from_str::<Value>(body).unwrap()["title"].take();
        let titles = self.chat.requests().into_iter().skip(before).map(|it| title(&it.body));
        titles.map(|it| it.as_str().unwrap().into()).collect()
    }

    #[track_caller]
    fn pages_once(&self, code: i32, words: &[&str]) {
        let pages = self.pages_in_five_minutes(code);
        let has_all = |page: &String| words.iter().all(|it| page.contains(it));
        assert!(matches!(&pages[..], [page] if has_all(page)), "{pages:?}");
        println!("paged: {}", pages[0]);
    }

    #[track_caller]
    fn pages_nothing(&self, code: i32) {
        assert_eq!(self.pages_in_five_minutes(code), [""; 0]);
    }

    /// Each target's state in the summary, by its name.
    fn states(&self) -> Value {
        let targets = summary(&self.sandbox)["targets"].take();
        let each = targets.as_array().unwrap().iter();
        each.map(|it| (it["name"].as_str().unwrap().to_owned(), it["state"].clone())).collect()
    }
}

#[test]
#[ignore = "needs CoreDNS: run tests/real-world"]
fn those_that_are_expected_are_missed_and_the_others_come_and_go() {
    isolated(|| {
        let site = Site::start("expect = ['a-{0..1}']");
        let sandbox = &site.sandbox;
        let dns = site.list(&["a-0", "A-1", "extra"]);
        run(sandbox, &["status"], 0).says("pods.extra");
        assert!(!sandbox.state_dir().join("targets").exists());
        check(sandbox, 0).is_silent();
        let up = json!({"pods.a-0": "up", "pods.a-1": "up", "pods.extra": "up", "pods": "up"});
        assert_eq!(site.states(), up);
        run(sandbox, &["mute", "1h", "--target", "pods"], 0).says("pods.a-1");
        run(sandbox, &["resume", "--target", "pods.extra"], 0);
        run(sandbox, &["resume"], 0);

        // A rolling update: one is away for a check, and comes back at another address.
        drop(dns);
        let dns = site.list(&["a-0"]);
        check(sandbox, 1).says("pods.a-1 is missing from DNS");
        drop(dns);
        let dns = site.list(&["a-1", "a-0"]);
        site.pages_nothing(0);
        assert_eq!(site.states()["pods.extra"], "stopped");

        drop(dns);
        let _dns = site.list(&["a-0"]);
        site.pages_once(2, &["pods.a-1 is missing from DNS", "take it out of `expect`"]);
        site.configure("expect = ['a-0']");
        site.pages_once(0, &["pods.a-1 is gone, and is no longer expected"]);

        site.configure("expect = ['a-0', 'never-seen']\nforget_after = 0.001");
        site.pages_once(2, &["pods.never-seen is missing from DNS"]);
        assert_eq!(
            site.states(),
            json!({"pods.a-0": "up", "pods.never-seen": "down", "pods": "up"})
        );
        assert_eq!(sandbox.state_dir().join("targets").read_dir().unwrap().count(), 3);
    });
}

#[test]
#[ignore = "needs CoreDNS: run tests/real-world"]
fn with_no_list_each_that_was_seen_is_missed_until_it_is_forgotten() {
    isolated(|| {
        let site = Site::start("");
        let dns = site.list(&["a-0", "a-1"]);
        check(&site.sandbox, 0).is_silent();
        site.sandbox.prober(&["doctor"]).run().says("DNS lists 2").says("a scale-down is paged");
        drop(dns);
        let _dns = site.list(&["a-0"]);
        site.pages_once(2, &["pods.a-1 is missing from DNS"]);
        site.configure("forget_after = 0.001");
        site.pages_once(0, &["pods.a-1 is gone"]);
        assert_eq!(site.states(), json!({"pods.a-0": "up", "pods": "up"}));
        assert_eq!(state_files(&site.sandbox).len(), 2);
    });
}

#[test]
#[ignore = "needs CoreDNS: run tests/real-world"]
fn a_fault_of_dns_is_paged_once_and_the_token_goes_to_no_stranger() {
    isolated(|| {
        let site = Site::start("expect = ['a-0']\nforget_after = 0.001");
        let stranger = Server::start(|_| Response::new(200));
        let (pods, port) = (Site::records(&["a-0", "a-1", "a-2"]), stranger.address().port());
        let too_many =
            (0..2000).map(|n| NameServer::records("pods", &format!("a-{n}"), stranger.address()));
        let in_next_domain = NameServer::records("pods", "a-0", stranger.address());
        let blind = json!({"pods.a-0": "unknown", "pods.a-1": "unknown", "pods.a-2": "unknown", "pods": "degraded"});
        for (records, cause) in [
            (None, "the name server 127.0.0.1:53: Connection refused"),
            (Some(format!("$ORIGIN svc.cluster.local.\n{in_next_domain}")), "DNS lists nothing"),
            (Some(too_many.collect()), "divide it among several names"),
        ] {
            let dns = NameServer::listing(&site.sandbox, &pods);
            site.pages_in_five_minutes(0);
            drop(dns);
            let _dns = records.map(|it| NameServer::listing(&site.sandbox, &it));
            site.pages_once(3, &["pods needs attention: its gateways cannot be found", cause]);
            assert_eq!(site.states(), blind);
            assert_eq!(summary(&site.sandbox)["targets"][0]["checks"], json!({}));
        }
        let dns = NameServer::listing(&site.sandbox, &pods);
        site.pages_once(0, &["pods no longer has this trouble"]);
        drop(dns);

        let odd = ["elsewhere", "evilpods", "x.y.pods", r"\.\./x.pods", r"\255<b>.pods", "-x.pods"];
        let odd = odd.map(|it| {
            format!("_readiness._tcp.pods 5 IN SRV 0 1 {port} {it}\n{it} 5 IN A 127.0.0.1\n")
        });
        let _dns = NameServer::listing(&site.sandbox, &(pods + &odd.concat()));
        site.pages_once(3, &["6 of the hosts", "are not watched"]);
        let states =
            json!({"pods.a-0": "up", "pods.a-1": "up", "pods.a-2": "up", "pods": "degraded"});
        assert_eq!(site.states(), states);
        assert!(stranger.requests().is_empty());
    });
}

#[test]
#[ignore = "needs CoreDNS: run tests/real-world"]
fn the_daemon_follows_a_server_that_sends_no_addresses_with_its_list() {
    isolated(|| {
        let site = Site::start(
            "expect = []\nforget_after = 0.001\nname_server = '127.0.0.1'\nthresholds.check_interval_seconds = 0.3",
        );
        // That plugin takes the additional section out of each answer.
        let serve = |pods: &[&str]| {
            drop(site.list(pods));
            NameServer::with_plugin(&site.sandbox, "minimal\nfile zone")
        };
        let shows = |states: Value| {
            let has_run = || site.sandbox.state_dir().join("fleet.json").exists();
            wait_for(&states.to_string(), || has_run() && site.states() == states);
        };
        let dns = serve(&["a-0"]);
        site.sandbox.prober(&["daemon"]).start();
        shows(json!({"pods.a-0": "up", "pods": "up"}));
        drop(dns);
        let _dns = serve(&["b-0", "b-1"]);
        shows(json!({"pods.b-0": "up", "pods.b-1": "up", "pods": "up"}));
        assert!(site.chat.requests().is_empty());
    });
}
