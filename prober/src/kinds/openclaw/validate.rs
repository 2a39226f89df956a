//! What `openclaw config validate` says of a config.

use serde_json::Value;

use crate::gateway::ConfigTest;

pub(super) const CONFIG_TEST: ConfigTest =
    ConfigTest { arguments: &["config", "validate", "--json"], refusal };

fn refusal(output: &str) -> Option<String> {
    let answer: Value = serde_json::from_str(&output[output.find('{')?..]).ok()?;
    // It calls any config invalid while it cannot read its shared database.
    let is_unjudged =
        answer["issues"][0]["message"].as_str().is_some_and(|it| it.starts_with("read failed"));
    let issues = answer["issues"].as_array().into_iter().flatten().map(|issue| {
        let parts = ["path", "message"].map(|key| issue[key].as_str().filter(|it| !it.is_empty()));
        parts.into_iter().flatten().collect::<Vec<_>>().join(": ")
    });
    (answer["valid"] == false && !is_unjudged).then(|| issues.collect::<Vec<_>>().join("; "))
}

#[cfg(test)]
mod tests {
    use super::refusal;

    #[test]
    fn only_a_config_that_was_read_is_refused() {
        let invalid = |why| {
            format!(r#"{{"valid": false, "issues": [{{"path": "cron", "message": "{why}"}}]}}"#)
        };
        assert_eq!(refusal(r#"A notice {"valid": true, "warnings": []}"#), None);
        assert_eq!(refusal(&invalid("Unrecognized key")).unwrap(), "cron: Unrecognized key");
        assert_eq!(refusal(&invalid("read failed: Error: file is not a database")), None);
        assert_eq!(refusal("Killed"), None);
    }
}
