//! The Grafana dashboard's queries and the rules about the prober, in a real Prometheus.

use readiness_tests::http::Request;
use readiness_tests::real::{MeteredModel, with_hermes};
use readiness_tests::{Port, wait_for_ok};
use serde_json::{Value, json};
use std::time::Duration;

use crate::pages::services::{Kind, Service};
use crate::prober::{check, configure, pass_time, run};

const DASHBOARD: &str = include_str!("../../../../docker/grafana/dashboard.json");
const RULES: &str = include_str!("../../../../docker/prometheus/alerts.yml");

#[test]
#[ignore = "needs Hermes and Prometheus: run tests/real-world"]
fn every_panel_of_the_dashboard_and_every_rule_about_the_prober_has_its_data() {
    with_hermes(|sandbox| {
        let chat = Service::start(Kind::Webhook);
        configure(sandbox, "", &chat.table());
        let model = MeteredModel::start();
        let config = sandbox.home().read("config.yaml");
        sandbox.home().write("config.yaml", config.replace(&sandbox.model.url(), &model.url()));
        sandbox.home().enable_api().start_gateway();
        sandbox.start_run(sandbox.home());
        check(sandbox, 0);
        pass_time(sandbox, 60);
        check(sandbox, 0);
        run(sandbox, &["backup"], 0);
        let (sidecar, port) = (sandbox.home().start_sidecar(), Port::reserve());
        let scrape = json!({"scrape_configs": [{
            "job_name": "readiness",
            "scrape_interval": "1s",
            "authorization": {"credentials": sidecar.token()},
            "static_configs": [{"targets": [sidecar.address().to_string()]}],
        }]});
        let _prometheus = sandbox
            .command("prometheus")
            .arg(format!("--web.listen-address={}", port.address()))
            .args(&["--storage.tsdb.path=tsdb", "--config.file"])
            .arg(sandbox.write("prometheus.yml", scrape.to_string()))
            .start();

        let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
        let panels = dashboard["panels"].as_array().unwrap();
        let queries = panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap());
        let queries = queries.map(|it| {
            it["expr"].as_str().unwrap().replace("$instance", ".*").replace("$target", ".*")
        });
        let words = RULES.split(|c: char| !c.is_ascii_lowercase() && c != '_');
        let of_rules = words.filter(|word| is_of_the_prober(word)).map(String::from);
        for query in queries.chain(of_rules) {
            let escaped: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
            let request = Request::get(&port.url(&format!("/api/v1/query?query={escaped}")));
            wait_for_ok(&query, || {
                let body =
                    request.try_send(Duration::from_secs(10)).map_err(|it| it.to_string())?.body;
                if body.contains("\"value\":[") { Ok(()) } else { Err(body) }
            });
        }
    });
}

/// Whether only a sidecar that shares the prober's state folder has this metric.
pub(crate) fn is_of_the_prober(metric: &str) -> bool {
    ["readiness_prober_", "readiness_channel_", "readiness_target_"]
        .iter()
        .any(|it| metric.starts_with(it))
}
