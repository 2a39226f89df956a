//! Names the scheduled jobs that are at fault. A report only counts them, but a page is private.

use anyhow::Result;
use readiness_probes::{Home, Options, jobs_at_fault};
use serde::{Deserialize, Serialize};

use super::HomeJob;
use crate::gateway::Product;
use crate::sys::console::one_line;

const MAX_NAMED: usize = 5;
const MAX_NAME_CHARS: usize = 40;

/// Gives a redacted line for each job, such as `digest (job failed)`. A last line counts any that are left out.
#[derive(Serialize, Deserialize)]
pub(crate) struct NameJobsAtFault {
    pub options: Options,
}

impl HomeJob for NameJobsAtFault {
    type Reply = Vec<String>;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply> {
        Ok(name(home, &self.options))
    }
}

fn name(home: &Home, options: &Options) -> Vec<String> {
    let jobs = jobs_at_fault(home, options);
    let named = jobs.iter().take(MAX_NAMED).map(|(name, faults)| {
        let faults: Vec<_> = faults.iter().map(|fault| fault.as_str()).collect();
        format!("{} ({})", one_line(name, MAX_NAME_CHARS), faults.join(", "))
    });
    let rest = (jobs.len() > MAX_NAMED).then(|| format!("and {} more", jobs.len() - MAX_NAMED));
    named.chain(rest).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn lines(jobs: &Value) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::new(folder.path());
        std::fs::create_dir(home.join("cron")).unwrap();
        std::fs::write(home.join("cron/jobs.json"), jobs.to_string()).unwrap();
        name(&home, &Options::default())
    }

    #[test]
    fn only_enabled_jobs_at_fault_are_named_and_each_on_one_line() {
        let jobs = json!([
            {"name": "fine", "last_status": "ok"},
            {"name": "resting", "last_status": "error", "enabled": false},
            {"name": "daily\ndigest", "last_status": "error", "last_error": "its output"},
            {"id": "a1", "last_status": "ok", "last_delivery_error": "its reason"},
        ]);
        assert_eq!(lines(&jobs), ["daily digest (job failed)", "a1 (result not delivered)"]);
        assert_eq!(lines(&json!("no list")), [""; 0]);
    }

    #[test]
    fn a_secret_in_a_name_is_redacted_and_a_long_list_is_cut() {
        let job = json!({"name": "use sk-abcdefgh0123456789", "last_status": "error"});
        let lines = lines(&json!(vec![job; 7]));
        assert!(lines[0].starts_with("use ") && !lines[0].contains("abcdefgh"), "{lines:?}");
        assert_eq!(lines[MAX_NAMED..], ["and 2 more"]);
    }
}
