//! The manifests in a real API server. The test plays the kubelet, and runs the containers that they describe.

use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use readiness_tests::http::{self, Request, Response, Server};
use readiness_tests::real::{NameServer, isolated};
use readiness_tests::{Running, Sandbox, binary, wait_for, wait_for_ok};
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::container::{Container, Image, folder, public_file, strings};
use super::{TOKEN, in_repository, prepared, wait_for_status};
use crate::prober::usage::spend;
use crate::prober::{Printed, fields, pass_time};
use crate::real::dashboard::is_of_the_prober;

const LONGEST_BACK_OFF_SECONDS: u64 = 300;

#[test]
#[ignore = "needs promtool: run tests/shipping"]
fn the_alert_rules_pass_their_tests() {
    let sandbox = Sandbox::new();
    let promtool = sandbox.command("promtool").args(&["test", "rules"]);
    promtool.arg(in_repository("docker/prometheus/alerts.test.yml")).run().expect_code(0);
}

#[test]
#[ignore = "needs Kubernetes, Prometheus, buildah and real root: run tests/shipping"]
fn the_manifests_are_accepted_and_their_containers_probe_scrape_and_page() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let chat = Server::start(|_| Response::new(200).with_json(&json!({"id": "1"})));
        sandbox.write(".config/readiness/token", TOKEN);
        sandbox.write(".config/readiness/discord-url", chat.url("/api/webhooks/1/secret"));
        let cluster = Cluster::start(&sandbox);
        follow_the_manual(&sandbox);
        let (gateway_pod, prober_pod) = make_pods(&cluster);
        let (sidecar, gateway) = (&gateway_pod["initContainers"][0], &gateway_pod["containers"][0]);
        outlasts_a_restart_of(sidecar, &gateway["livenessProbe"]);

        let image = Image::build(&sandbox, "/etc/ssl/certs".as_ref());
        let _dns = cluster.start_name_server();
        NameServer::use_as_a_pod_would(&sandbox);
        let node = Node { sandbox: &sandbox, cluster: &cluster, image: &image };
        cluster.give_address("hermes-0", "198.51.100.1");
        node.container(&gateway_pod, sidecar).command(&sandbox, &image.default_command()).start();
        let probes = ["startupProbe", "livenessProbe", "readinessProbe"].map(|it| &gateway[it]);
        let probes_answer = |status| {
            probes.iter().for_each(|probe| wait_for_status(&url_of(probe), status));
            wait_for_status(&url_of(&sidecar["livenessProbe"]), 200);
        };
        probes_answer(503);
        let running = start_gateway_as_the_images_user(&sandbox);
        probes_answer(200);
        // The cost is a gauge only once a call has had a price.
        spend(&sandbox, "a", 0.5);
        prometheus_finds_the_pod_and_each_metric_of_its_rules(&sandbox, &cluster);

        let prober = &prober_pod["containers"][0];
        assert!(!prober.to_string().contains("secrets/readiness"), "it could send the token");
        let container = node.container(&prober_pod, prober);
        let status_has = |words: &str| {
            wait_for_ok(words, || {
                let status = container.command(&sandbox, &["prober", "status", "--json"]).run();
                if status.stdout.contains(words) {
                    Ok(())
                } else {
                    Err(status.stdout + &status.stderr)
                }
            })
        };
        let run_on = |node: &str| {
            let boot_id = public_file(&sandbox, "boot_id", node);
            let mut container = container.clone();
            container.mount(&boot_id, "/proc/sys/kernel/random/boot_id", true);
            container.command(&sandbox, &["prober", "check"]).run()
        };
        let scale = |replicas| {
            cluster
                .kubectl(&["scale", "statefulset/hermes", "--replicas", replicas])
                .run()
                .expect_code(0)
        };
        scale("2");
        cluster.give_address("hermes-1", "198.51.100.2");
        status_has("gateways.hermes-1");
        run_on("one").expect_code(0).is_silent();
        scale("1");
        status_has("gone, and not expected");
        run_on("one").expect_code(0).is_silent();

        running.kill();
        probes_answer(503);
        for node in ["two", "three"] {
            run_on(node).expect_code(1);
            pass_time(&sandbox, 60);
        }
        assert!(chat.requests().is_empty());
        run_on("four").expect_code(2);
        run_on("five").expect_code(2);
        let pages = chat.requests();
        assert!(matches!(&pages[..], [page] if page.body.contains("hermes-0")), "{pages:?}");
        println!("paged: {}", pages[0].body);
        the_deployment_shows_the_fleet(&node, &prober_pod);
    });
}

fn the_deployment_shows_the_fleet(node: &Node, pod: &Value) {
    // The gateway's pod has the usual port of the one network that the test has.
    const ADDRESS: &str = "127.0.0.1:8741";
    let [prober, status] = [0, 1].map(|n| &pod["containers"][n]);
    outlasts_a_restart_of(status, &prober["livenessProbe"]);
    fs::remove_file(node.sandbox.state_dir().join("fleet.json")).unwrap();
    let start = |spec: &Value| {
        let mut container = node.container(pod, spec);
        container.env.insert("READINESS_LISTEN".into(), ADDRESS.into());
        container.command(node.sandbox, &strings(&spec["command"])).start()
    };
    let probe = |spec: &Value| url_of(&spec["livenessProbe"]).replace("127.0.0.1:8641", ADDRESS);
    start(status);
    wait_for_status(&probe(status), 200);
    wait_for_status(&probe(prober), 503);
    start(prober);
    wait_for_status(&probe(prober), 200);
    let fleet = || Request::get(&format!("http://{ADDRESS}/fleet")).bearer(TOKEN).send().json();
    wait_for("the gateway's checks", || {
        fleet()["targets"][0]["checks"]["process"]["status"] == "degraded"
    });
    let targets = fleet()["targets"].take();
    let shown: Vec<_> =
        targets.as_array().unwrap().iter().map(|it| fields(it, "name state")).collect();
    let expected =
        [["gateways.hermes-0", "down"], ["gateways.hermes-1", "stopped"], ["gateways", "up"]];
    assert_eq!(json!(shown), json!(expected));
    assert_eq!(targets[0]["usage"]["cost_last_day"], 0.5);
}

fn follow_the_manual(sandbox: &Sandbox) {
    let manual = fs::read_to_string(in_repository("docs/kubernetes.md")).unwrap();
    let section = manual.split_once("## Setting up").unwrap().1;
    let commands = section.split_once("```sh").unwrap().1.split_once("```").unwrap().0;
    let shell = sandbox.command("bash").args(&["-ec", &format!("cd \"$0\"; {commands}")]);
    let applied = shell.arg(in_repository(".")).run().expect_code(0);
    assert_eq!(applied.stderr, "", "the server warns");
}

/// Returns the `spec` of each pod that the controllers make.
fn make_pods(cluster: &Cluster) -> (Value, Value) {
    let pods = ["hermes", "prober"]
        .map(|it| cluster.wait_for_pod(&format!("app.kubernetes.io/name={it}")));
    let label =
        |change| cluster.kubectl(&["label", "namespace", "default", change]).run().expect_code(0);
    label("pod-security.kubernetes.io/enforce=restricted");
    let template = cluster.get("deployment/prober")["spec"]["template"].take();
    cluster.create_pod("restricted", &template).run().expect_code(0);
    label("pod-security.kubernetes.io/enforce-");
    pods.into()
}

fn outlasts_a_restart_of(sidecar: &Value, probe: &Value) {
    let number = |value: &Value| value.as_u64().unwrap();
    let own = &sidecar["livenessProbe"];
    let longest_absence = number(&own["periodSeconds"]) * number(&own["failureThreshold"])
        + number(&own["timeoutSeconds"])
        + number(&own["terminationGracePeriodSeconds"])
        + LONGEST_BACK_OFF_SECONDS;
    let patience = number(&probe["periodSeconds"]) * (number(&probe["failureThreshold"]) - 1);
    assert!(patience > longest_absence, "{patience} s against {longest_absence} s");
}

fn url_of(probe: &Value) -> String {
    let get = &probe["httpGet"];
    format!("http://127.0.0.1:{}{}", get["port"], get["path"].as_str().unwrap())
}

fn start_gateway_as_the_images_user(sandbox: &Sandbox) -> Running {
    let script = r#"install "$0" ../bin/hermes && chmod 755 .. && chown -R 10000:10000 .hermes &&
        exec setpriv --reuid 10000 --regid 10000 --clear-groups hermes gateway run"#;
    sandbox.home().enable_api();
    sandbox.command("sh").args(&["-c", script]).arg(binary("stand-in")).start()
}

fn prometheus_finds_the_pod_and_each_metric_of_its_rules(sandbox: &Sandbox, cluster: &Cluster) {
    fs::create_dir_all("/run/secrets/readiness").unwrap();
    fs::write("/run/secrets/readiness/token", TOKEN).unwrap();
    // Debian's build cannot discover pods.
    cluster
        .as_if_inside(sandbox.command(prepared("SHIPPING_TOOLS").join("bin/prometheus")))
        .args(&["--web.listen-address=127.0.0.1:9090", "--storage.tsdb.path=tsdb", "--config.file"])
        .arg(in_repository("docker/prometheus/prometheus.yml"))
        .start();
    wait_for_status("http://127.0.0.1:9090/-/ready", 200);
    wait_for_ok("Prometheus to scrape the pod", || {
        let found = http::get("http://127.0.0.1:9090/api/v1/query?query=readiness_gateway_ready");
        let series = found.json()["data"]["result"][0].clone();
        let is_ours = series["metric"]["instance"] == "default/hermes-0";
        if is_ours && series["value"][1] == "1" { Ok(()) } else { Err(found.body) }
    });

    let rules = fs::read_to_string(in_repository("docker/prometheus/alerts.yml")).unwrap();
    let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    // This field is a gauge only while a gateway in the sidecar's own PID namespace leaks.
    let forecast = "readiness_resources_seconds_to_exhaustion";
    let spec = http::get("http://127.0.0.1:8641/openapi.json").json();
    let resources = spec["components"]["schemas"]["ResourcesCheck"].to_string();
    assert!(resources.contains("\"seconds_to_exhaustion\":"), "{resources}");
    let words = words.filter(|word| !is_of_the_prober(word));
    for name in words.filter(|word| word.starts_with("readiness_") && *word != forecast) {
        wait_for_ok(name, || {
            let text = Request::get("http://127.0.0.1:8641/metrics").bearer(TOKEN).send().body;
            if text.contains(&format!("# TYPE {name} ")) { Ok(()) } else { Err(text) }
        });
    }
}

struct Node<'a> {
    sandbox: &'a Sandbox,
    cluster: &'a Cluster<'a>,
    image: &'a Image,
}

impl Node<'_> {
    fn container(&self, pod: &Value, spec: &Value) -> Container {
        let each = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let security = &spec["securityContext"];
        assert_eq!(security["readOnlyRootFilesystem"], true);
        let mut container = self.image.container();
        container.user = format!("{}:{}", security["runAsUser"], security["runAsGroup"]);
        let variables = each(&spec["env"]);
        container.env.extend(variables.iter().map(|it| (text(&it["name"]), text(&it["value"]))));
        container.mount("/etc/resolv.conf".as_ref(), "/etc/resolv.conf", true);
        for mount in each(&spec["volumeMounts"]) {
            let volume = each(&pod["volumes"]).into_iter().find(|it| it["name"] == mount["name"]);
            let source = self.volume(pod, &volume.unwrap());
            container.mount(&source, &text(&mount["mountPath"]), mount["readOnly"] == true);
        }
        container
    }

    fn volume(&self, pod: &Value, volume: &Value) -> PathBuf {
        let files_of = |object: String, decode: fn(&str) -> Vec<u8>| {
            for (name, data) in self.cluster.get(&object)["data"].as_object().unwrap() {
                let contents = decode(data.as_str().unwrap());
                public_file(self.sandbox, &format!("{object}/{name}"), contents);
            }
            folder(self.sandbox, &object, 0o755)
        };
        if let Some(name) = volume["secret"]["secretName"].as_str() {
            return files_of(format!("secret/{name}"), |it| BASE64_STANDARD.decode(it).unwrap());
        }
        if let Some(name) = volume["configMap"]["name"].as_str() {
            return files_of(format!("configmap/{name}"), |it| it.into());
        }
        match volume["persistentVolumeClaim"]["claimName"].as_str() {
            None => folder(self.sandbox, "empty-dir", 0o777),
            Some("home-hermes-0") => self.sandbox.home().path().to_owned(),
            Some(claim) => {
                self.cluster.get(&format!("persistentvolumeclaim/{claim}"));
                // Root's, and open to the pod's group. It is where `pass_time` looks.
                let state = folder(self.sandbox, ".local/state/readiness", 0o2770);
                let group = pod["securityContext"]["fsGroup"].as_u64().map(|id| id as u32);
                std::os::unix::fs::chown(&state, None, group).unwrap();
                state
            }
        }
    }
}
