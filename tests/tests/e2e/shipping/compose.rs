//! The Compose file as Compose reads it, then run with namespaces: Hermes, the image and the prober.

use std::fs;
use std::path::Path;

use readiness_tests::http::{Request, Response, Server};
use readiness_tests::real::{Lab, with_hermes};
use readiness_tests::wait_for_ok;
use serde_json::{Value, json};

use super::container::{Container, Image};
use super::{TOKEN, in_repository, prepared, wait_for_status};
use crate::prober::{Printed, check, configure};

const SIDECAR: &str = "http://127.0.0.1:8641";

/// Stands in for the engine: the container stays up, and a restart is a new PID namespace.
const DOCKER: &str = r#"case "$*" in
  "container inspect hermes") echo '[{"State": {"Status": "running"}}]' ;;
  "restart "*" hermes") setsid unshare --pid --fork --mount-proc sh -c 'hermes gateway run; exit' >~/restarted 2>&1 & ;;
  *) exit 1 ;;
esac"#;

fn read_compose_file(lab: &Lab) -> Value {
    let compose = || {
        let compose = lab.command(prepared("SHIPPING_TOOLS").join("bin/docker-compose")).arg("-f");
        compose.arg(in_repository("docker/compose.yaml")).args(&["config", "--format", "json"])
    };
    assert!(compose().run().expect_code(1).stderr.contains("HERMES_"));
    compose().env("HERMES_UID", "0").env("HERMES_GID", "0").run().expect_code(0).json()
}

fn sidecar_container(image: &Image, file: &Value) -> Container {
    let service = &file["services"]["readiness"];
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let each = |key: &str| service[key].as_array().unwrap();
    assert_eq!(service["read_only"], true);
    let mut container = image.container();
    container.user = text(&service["user"]);
    let variables = service["environment"].as_object().unwrap();
    container.env.extend(variables.iter().map(|(name, value)| (name.clone(), text(value))));
    for volume in each("volumes") {
        let (source, target) = (text(&volume["source"]), text(&volume["target"]));
        assert_eq!(volume["read_only"] == true, target != "/var/lib/readiness");
        container.mount(Path::new(&source), &target, volume["read_only"] == true);
    }
    for secret in each("secrets") {
        let source = text(&file["secrets"][text(&secret["source"])]["file"]);
        container.mount(Path::new(&source), &text(&secret["target"]), true);
    }
    container
}

#[test]
#[ignore = "needs Hermes, Compose, buildah and real root: run tests/shipping"]
fn a_killed_gateway_is_seen_through_the_read_only_volume_and_restarted_from_the_host() {
    with_hermes(|lab| {
        let chat = Server::start(|_| Response::new(200).with_json(&json!({"id": "1"})));
        lab.write(".config/readiness/token", TOKEN);
        lab.write(".config/readiness/discord-url", chat.url("/api/webhooks/1/secret"));
        configure(lab, "", &fs::read_to_string(in_repository("docker/prober.toml")).unwrap());
        fs::create_dir_all(lab.state_dir().join("container")).unwrap();
        lab.install_script("docker", DOCKER);

        let file = read_compose_file(lab);
        let [hermes, readiness] = ["hermes", "readiness"].map(|name| &file["services"][name]);
        assert_eq!([&hermes["network_mode"], &readiness["network_mode"]], ["host"; 2]);
        assert_eq!(hermes["volumes"][0]["source"], lab.home().path().to_str().unwrap());
        assert_eq!(hermes["container_name"], "hermes");

        let image = Image::build(lab, "/etc/ssl/certs".as_ref());
        let container = sidecar_container(&image, &file);
        let sidecar = container.command(lab, &image.default_command()).start();
        let gateway = lab.start_contained_gateway(lab.home().enable_api());
        let token = container.command(lab, &["readiness-server", "token"]).run().expect_code(0);
        let wait_until_well = || {
            wait_for_status(&format!("{SIDECAR}/readyz"), 200);
            wait_for_ok("a whole report, with what only the gateway's API knows", || {
                let request = Request::get(&format!("{SIDECAR}/health/detailed"));
                let report = request.bearer(token.stdout.trim()).send().json();
                let is_whole = report["status"] == "ok" && report["version"].is_string();
                if is_whole { Ok(()) } else { Err(report) }
            });
        };
        wait_until_well();
        check(lab, 0).is_silent();
        let status = lab.prober(&["status"]).run().stdout;
        assert!(
            status.lines().any(|it| it.contains("seen by") && it.ends_with("the sidecar")),
            "{status}"
        );

        gateway.kill();
        wait_for_status(&format!("{SIDECAR}/health"), 503);
        check(lab, 0).says("back online");
        assert!(lab.path("restarted").exists());
        assert!(chat.requests().iter().any(|page| page.body.contains("back online")));
        wait_until_well();
        wait_for_ok("the prober's summary", || {
            let fleet = Request::get(&format!("{SIDECAR}/fleet")).bearer(TOKEN).send().json();
            let is_told = fleet["targets"][0]["incidents"][0]["told"] == json!(["discord"]);
            if is_told { Ok(()) } else { Err(fleet) }
        });
        assert!(sidecar.is_alive());
    });
}
