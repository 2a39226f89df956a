//! Gives each check its `since`, and logs each change once, with its cause.

use std::collections::HashMap;

use readiness_api::{Check, Detail, Report};

use super::assemble::Causes;

#[derive(Default)]
pub(super) struct Journal {
    checks: HashMap<&'static str, Check>,
    instance: Option<String>,
}

impl Journal {
    pub(super) fn record(&mut self, report: &mut Report, causes: &Causes) {
        let checks = &mut report.readiness.checks;
        let instance = checks.process.as_ref().and_then(|process| process.instance.as_ref());
        let is_new_process = instance.is_some() && self.instance.as_ref() != instance;
        if is_new_process && self.instance.replace(instance.cloned().unwrap_or_default()).is_some()
        {
            tracing::info!(pid = report.pid, "the gateway has a new process");
        }
        let mut previous = std::mem::take(&mut self.checks);
        for (name, check) in checks.iter_mut() {
            let before = previous.remove(name);
            let same = before.filter(|it| (it.status, it.detail) == (check.status, check.detail));
            let carried = same.filter(|_| !(name == "process" && is_new_process));
            check.since = carried.map_or(report.checked_at, |before| before.since);
            self.checks.insert(name, *check);
            if same.is_some() {
                continue;
            }
            let detail = check.detail.map(Detail::as_str);
            if !check.is_ok() {
                let cause = causes.iter().find(|(of, _)| *of == name).map(|(_, cause)| cause);
                tracing::warn!(check = name, detail, cause, "degraded");
            } else if before.is_some_and(|before| !before.is_ok() || name == "gateway") {
                tracing::info!(check = name, detail, "ok");
            }
        }
    }
}
