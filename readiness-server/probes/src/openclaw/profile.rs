//! OpenClaw's profiles, each of which is a home of its own.

use std::path::Path;

use crate::home::user_dir;

/// The profile `NAME` has the home `~/.openclaw-NAME`, and `default` has `~/.openclaw`.
pub fn profile_of(home: &Path) -> Option<&str> {
    let is_name = |name: &&str| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    match home.strip_prefix(user_dir()).ok()?.to_str()?.strip_prefix(super::USUAL_HOME)? {
        "" => Some("default"),
        rest => rest.strip_prefix('-').filter(is_name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_folder_that_a_profile_could_have_is_one() {
        for (folder, expected) in [
            (".openclaw", Some("default")),
            (".openclaw-work_2", Some("work_2")),
            (".openclaw--x", None),
            (".openclaw.bak", None),
            (".openclaw-a/b", None),
            ("other/.openclaw", None),
        ] {
            assert_eq!(profile_of(&user_dir().join(folder)), expected, "{folder}");
        }
    }
}
