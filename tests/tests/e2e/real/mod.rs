//! Tests against real programs. Each is `#[ignore]`d, and run by `tests/real-world`.

mod fidelity;
mod lab;

use std::collections::BTreeSet;

use serde_json::Value;

/// Every key in `value`, at any depth, as a JSON pointer.
fn keys(value: &Value) -> BTreeSet<String> {
    let members = value.as_object().into_iter().flatten();
    let with_descendants = |(key, inner): (&String, &Value)| {
        keys(inner)
            .into_iter()
            .chain([String::new()])
            .map(|rest| format!("/{key}{rest}"))
            .collect::<Vec<_>>()
    };
    members.flat_map(with_descendants).collect()
}
