//! What `openclaw config validate` says of a config.

use serde_json::Value;

use crate::gateway::ConfigTest;

pub(super) const CONFIG_TEST: ConfigTest =
    ConfigTest { arguments: &["config", "validate", "--json"], verdict };

fn verdict(output: &str) -> Option<bool> {
    let answer: Value = serde_json::from_str(&output[output.find('{')?..]).ok()?;
    // It calls any config invalid while it cannot read its shared database.
    let is_unjudged =
        answer["issues"][0]["message"].as_str().is_some_and(|it| it.starts_with("read failed"));
    answer["valid"].as_bool().filter(|_| !is_unjudged)
}

#[cfg(test)]
mod tests {
    use super::verdict;

    #[test]
    fn only_a_config_that_was_read_is_judged() {
        let refusal = |why| format!(r#"{{"valid": false, "issues": [{{"message": "{why}"}}]}}"#);
        assert_eq!(verdict(r#"A notice {"valid": true, "warnings": []}"#), Some(true));
        assert_eq!(verdict(&refusal("Unrecognized key")), Some(false));
        assert_eq!(verdict(&refusal("read failed: Error: file is not a database")), None);
        assert_eq!(verdict("Killed"), None);
    }
}
