//! The names that files have in a snapshot: a path below the home, or else a whole path.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use glob::{MatchOptions, Pattern};
use readiness_probes::path::below;
use serde::{Deserialize, Serialize};

use crate::sys::console::one_line;
use crate::target::Contents;

const MAX_NAMED: usize = 8;
const BY_NAME: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

/// Whether `name` is `folder` or lies in it. Everything lies in the folder with the empty name.
pub(super) fn is_within(name: &str, folder: &str) -> bool {
    let rest = name.strip_prefix(folder);
    folder.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The names of the folders above `name`, from the top.
pub(super) fn folders_above(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(end, _)| &name[..end]).filter(|it| !it.is_empty())
}

pub(super) fn is_outside(name: &str) -> bool {
    Path::new(name).has_root()
}

/// Whether it can lead nowhere but where it says. Names are compared as text, so one below the home must also
/// have the only spelling that a snapshot gives it.
pub(super) fn is_plain(name: &str) -> bool {
    let is_root = |it: &Component| matches!(it, Component::Prefix(_) | Component::RootDir);
    let mut parts = Path::new(name).components().skip_while(|it| is_outside(name) && is_root(it));
    (is_outside(name) || name.split('/').all(|it| !matches!(it, "" | ".")))
        && !name.contains('\0')
        && parts.all(|it| matches!(it, Component::Normal(_)))
}

/// Whether a folder above `path` is a link. A restore works with real paths, so any such link is one that it has
/// made itself. Only the file system can tell, since other links and the case of letters give a place many names.
pub(super) fn is_behind_link(path: &Path) -> bool {
    path.ancestors().skip(1).any(Path::is_symlink)
}

/// Follows links as far as the path exists.
pub(super) fn real_path(path: &Path) -> PathBuf {
    let real = |above: &Path| {
        let (mut real, rest) = (above.canonicalize().ok()?, path.strip_prefix(above).ok()?);
        real.extend(rest);
        // Windows answers with a form of path in which `/` separates nothing.
        let plain = real.to_str().and_then(|it| it.strip_prefix(r"\\?\")).map(PathBuf::from);
        Some(plain.filter(|it| it.is_absolute()).unwrap_or(real))
    };
    path.ancestors().find_map(real).unwrap_or_else(|| path.into())
}

/// The name of what `path` leads to.
pub(super) fn real_name(home: &Path, path: impl AsRef<Path>) -> Option<String> {
    let real = real_path(&below(home, path));
    let name = real.strip_prefix(real_path(home)).unwrap_or(&real).to_str()?;
    Some(name.replace(std::path::MAIN_SEPARATOR, "/"))
}

/// Makes the contents name what their links lead to, since a snapshot has the data under those names.
pub(super) fn follow_links(home: &Path, contents: &mut Contents) {
    let watched = contents.watched.iter_mut().map(|(name, _)| name);
    for name in watched.chain([&mut contents.database]) {
        if let Some(real) = real_name(home, &name) {
            *name = real;
        }
    }
    let prefix = Pattern::escape(&home.to_string_lossy());
    for patterns in [&mut contents.core, &mut contents.history.databases, &mut contents.logins] {
        let found = patterns.iter().flat_map(|it| glob::glob(&format!("{prefix}/{it}"))).flatten();
        let real = found.flatten().filter_map(|it| real_name(home, it));
        let real: Vec<_> = real.map(|it| Pattern::escape(&it)).collect();
        patterns.extend(real);
    }
}

pub(super) struct Patterns(Vec<Pattern>);

impl Patterns {
    pub(super) fn new<'a>(written: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        Ok(Self(written.into_iter().map(|it| Pattern::new(it)).collect::<Result<_, _>>()?))
    }

    /// Which is the first that matches.
    pub(super) fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|it| it.matches_with(name, BY_NAME))
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    /// Whether one matches `name` or a folder above it.
    pub(super) fn covers(&self, name: &str) -> bool {
        folders_above(name).chain([name]).any(|it| self.matches(it))
    }

    /// Whether one could match something in this folder.
    pub(super) fn reaches_into(&self, folder: &str) -> bool {
        let starts = self.0.iter().flat_map(|it| folders_above(it.as_str()));
        starts.flat_map(Pattern::new).any(|it| it.matches_with(folder, BY_NAME))
    }
}

/// Some files, of which the first few are named.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Names {
    pub count: usize,
    first: Vec<String>,
}

impl Names {
    pub(super) fn add(&mut self, name: &str) {
        self.count += 1;
        self.first.extend((self.count <= MAX_NAMED).then(|| one_line(name, 120)));
    }
}

impl<'a> FromIterator<&'a String> for Names {
    fn from_iter<T: IntoIterator<Item = &'a String>>(all: T) -> Self {
        let mut names = Names::default();
        all.into_iter().for_each(|it| names.add(it));
        names
    }
}

impl std::fmt::Display for Names {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.count.saturating_sub(self.first.len()) {
            0 => write!(f, "{}", self.first.join(", ")),
            more => write!(f, "{} and {more} more", self.first.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_below_the_home_has_one_spelling() {
        for name in ["a", "a/b", ".a/b.", "/a/b"] {
            assert!(is_plain(name), "{name}");
        }
        for name in ["", ".", "./a", "a/", "a/.", "a//b", "a/./b", "a/../b", "/a/../b", "a\0"] {
            assert!(!is_plain(name), "{name}");
        }
    }
}
