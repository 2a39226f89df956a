//! Keeps the jobs and memories that an agent has made since a loss, when the lost ones come back.

use serde_json::Value;

/// The jobs of `live`, after those of `copy` that it lacks. `None` if `copy` will do as it is.
pub(super) fn jobs(copy: &str, live: &str) -> Option<String> {
    let mut merged: Value = serde_json::from_str(copy).ok()?;
    let mut live: Value = serde_json::from_str(live).ok()?;
    let (all, newer) = (list(&mut merged)?, list(&mut live).filter(|it| !it.is_empty())?);
    all.retain(|old| newer.iter().all(|new| new.get("id") != old.get("id")));
    all.append(newer);
    serde_json::to_string_pretty(&merged).ok()
}

fn list(file: &mut Value) -> Option<&mut Vec<Value>> {
    if file.is_array() { file } else { file.get_mut("jobs")? }.as_array_mut()
}

/// The memories of `copy`, and then those of `live` that it lacks. `None` if `copy` will do as it is.
pub(super) fn memories(copy: &str, live: &str, between: &str) -> Option<String> {
    let entries = live.split(between).map(|it| it.trim_matches('\0').trim());
    let newer: Vec<_> = entries.filter(|it| !copy.contains(it)).collect();
    (!newer.is_empty()).then(|| [&[copy.trim_end()], &newer[..]].concat().join(between))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_that_is_there_keeps_its_present_form() {
        let copy = json!({"jobs": [{"id": 1}, {"id": 2, "name": "old"}], "more": true});
        let live = json!([{"id": 2, "name": "new"}, {"id": 3}]);
        let merged = jobs(&copy.to_string(), &live.to_string()).unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(&merged).unwrap(),
            json!({"jobs": [{"id": 1}, {"id": 2, "name": "new"}, {"id": 3}], "more": true})
        );
        for nothing in ["", "{", "{}", r#"{"jobs": []}"#] {
            assert_eq!(jobs(&copy.to_string(), nothing), None);
        }
    }

    #[test]
    fn only_memories_that_are_new_are_added() {
        assert_eq!(memories("ab|cd\n", "cd|ef", "|").unwrap(), "ab|cd|ef");
        for nothing in ["", "\n", "\0\0", "ab|c"] {
            assert_eq!(memories("ab|cd", nothing, "|"), None);
        }
    }
}
