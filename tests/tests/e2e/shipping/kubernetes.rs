//! The manifests in a real API server. The test plays the kubelet, and runs the containers that they describe.

use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use readiness_tests::http::{self, Request, Response, Server};
use readiness_tests::real::isolated;
use readiness_tests::{Running, Sandbox, binary, wait_for_ok};
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::container::{Container, Image, folder, public_file, start_name_server, strings};
use super::{TOKEN, in_repository, prepared, wait_for_status};
use crate::prober::pass_time;
use crate::prober::usage::spend;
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
        let resolver = start_name_server(&sandbox);
        let node = Node { sandbox: &sandbox, cluster: &cluster, image: &image, resolver };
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
        let container = node.container(&prober_pod, prober);
        let run_on = |node: &str| {
            let boot_id = public_file(&sandbox, "boot_id", node);
            let mut container = container.clone();
            container.mount(&boot_id, "/proc/sys/kernel/random/boot_id", true);
            container.command(&sandbox, &strings(&prober["command"])).run()
        };
        let healthy = run_on("one").expect_code(0);
        assert_eq!(healthy.stdout + &healthy.stderr, "");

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
        assert!(matches!(&pages[..], [page] if page.body.contains("hermes")), "{pages:?}");
        println!("paged: {}", pages[0].body);
    });
}

fn follow_the_manual(sandbox: &Sandbox) {
    let manual = fs::read_to_string(in_repository("docs/kubernetes.md")).unwrap();
    let section = manual.split_once("## Setting up").unwrap().1;
    let commands = section.split_once("```sh").unwrap().1.split_once("```").unwrap().0;
    let shell = sandbox.command("bash").args(&["-ec", &format!("cd \"$0\"; {commands}")]);
    let applied = shell.arg(in_repository(".")).run().expect_code(0);
    assert_eq!(applied.stderr, "", "the server warns");
}

/// Does the controllers' work, since only a pod is checked in full. Returns each pod's `spec`.
fn make_pods(cluster: &Cluster) -> (Value, Value) {
    let set = cluster.get("statefulset/hermes")["spec"].take();
    let mut template = set["template"].clone();
    let home = &set["volumeClaimTemplates"][0]["metadata"]["name"];
    let claim = json!({"name": home, "persistentVolumeClaim": {"claimName": "home-hermes-0"}});
    template["spec"]["volumes"].as_array_mut().unwrap().push(claim);
    cluster.create_pod("hermes-0", &template).run().expect_code(0);

    let service = cluster.get("service/hermes-readiness")["spec"].take();
    assert_eq!(service["selector"], template["metadata"]["labels"]);
    assert_eq!(service["publishNotReadyAddresses"], true);

    let restricted = "pod-security.kubernetes.io/enforce=restricted";
    cluster.kubectl(&["label", "namespace", "default", restricted]).run().expect_code(0);
    let job = cluster.get("cronjob/prober")["spec"]["jobTemplate"]["spec"].take();
    cluster.create_pod("prober-0", &job["template"]).run().expect_code(0);
    (cluster.get("pod/hermes-0")["spec"].take(), cluster.get("pod/prober-0")["spec"].take())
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
    let address = r#"{"status": {"podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]}}"#;
    let patch = cluster.kubectl(&["patch", "pod/hermes-0", "--subresource=status", "-p", address]);
    patch.run().expect_code(0);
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
    resolver: PathBuf,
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
        container.mount(&self.resolver, "/etc/resolv.conf", true);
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
