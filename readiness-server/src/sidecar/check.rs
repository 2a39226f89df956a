//! `check`: one report, with no HTTP.

use std::process::ExitCode;

use readiness_api::{Detail, ProcessState, Report};

use super::args::Common;
use super::source::Source;
use super::{EXIT_CANNOT, Failure, print};

pub(super) async fn run(common: &Common, json: bool) -> Result<ExitCode, Failure> {
    let source = Source::new(common);
    let report = source.look(&common.state_dir()).await;
    let (verdict, code) = verdict(&report);
    if json {
        print(&serde_json::to_string_pretty(&report).map_err(Failure::to("print"))?)?;
    } else {
        print(&format!("{}: {verdict}\n{}", source.path().display(), table(&report)))?;
    }
    Ok(ExitCode::from(code))
}

fn verdict(report: &Report) -> (&'static str, u8) {
    match report.process_state() {
        ProcessState::Alive if report.status.is_ok() => ("ok", 0),
        ProcessState::Stopped => ("stopped on purpose", 0),
        ProcessState::Alive => ("degraded", 1),
        ProcessState::Starting => ("starting", 1),
        ProcessState::Hung => ("hung", 2),
        ProcessState::Dead => ("down", 2),
        _ if report.has(Detail::NoGateway) => ("no gateway found", EXIT_CANNOT),
        _ => ("cannot tell", EXIT_CANNOT),
    }
}

fn table(report: &Report) -> String {
    let rows = report.checks().map(|(name, check)| {
        let note = match check.detail {
            Some(detail) if check.is_ok() => detail.to_string(),
            Some(detail) => format!("{detail}. {}", detail.advice()),
            None => figures(name, report),
        };
        format!("  {name:<18} {:<9} {note}", check.status).trim_end().to_owned()
    });
    rows.collect::<Vec<_>>().join("\n")
}

fn figures(name: &str, report: &Report) -> String {
    let checks = &report.readiness.checks;
    let queues = &checks.background_queues;
    let count = |count: Option<u64>| count.map_or("?".into(), |count| count.to_string());
    match name {
        "gateway" => checks.gateway.state.to_string(),
        "platforms" => format!(
            "{} of {} connected",
            count(checks.gateway.connected_platforms),
            count(checks.gateway.platforms)
        ),
        "disk" => checks.disk.used_percent.map(|it| format!("{it}% used")).unwrap_or_default(),
        "usage" => checks.usage.as_ref().map_or(String::new(), |it| {
            let cost = it.cost_last_day.map(|usd| format!(", {usd:.2} USD")).unwrap_or_default();
            format!(
                "calls {}, tokens {}{cost} in 24 h",
                count(it.calls_last_day),
                count(it.tokens_last_day)
            )
        }),
        "background_queues" => format!(
            "runs {}, undelivered results {}, delegations {}",
            count(queues.active_api_runs),
            count(queues.process_completions),
            count(queues.active_delegations)
        ),
        _ => String::new(),
    }
}
