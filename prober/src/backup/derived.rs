//! What shows by itself that it need not be kept, in any kind of home. A name alone is seldom enough.

use std::path::Path;

use readiness_probes::files;

use super::database::{self, SIDE_FILES};
use super::swap::{STAGING_ELSEWHERE, is_set_aside};
use crate::target::Derived;

/// What Python puts in a virtual environment.
const IN_ENVIRONMENT: [&str; 12] = [
    ".gitignore",
    ".lock",
    "CACHEDIR.TAG",
    "Include",
    "Lib",
    "Scripts",
    "bin",
    "include",
    "lib",
    "lib64",
    "pyvenv.cfg",
    "share",
];
/// The start of a `CACHEDIR.TAG`, by which a tool marks its cache.
const CACHE_SIGNATURE: &str = "Signature: 8a477f597d28d172789f06886806bc55";

/// A folder, and the sorted names in it.
pub(super) struct Listing<'a> {
    pub folder: &'a Path,
    pub names: &'a [String],
}

impl Listing<'_> {
    /// Why the whole folder is derived, if it is.
    pub(super) fn as_whole(&self) -> Option<Derived> {
        if self.has("pyvenv.cfg") {
            // One that was made in the midst of a person's own files is left out part by part.
            let is_pure = self.names.iter().all(|it| IN_ENVIRONMENT.contains(&it.as_str()));
            return is_pure.then_some(Derived::Packages);
        }
        let tag = || files::read_text(&self.folder.join("CACHEDIR.TAG"), 4096);
        let is_tagged =
            self.has("CACHEDIR.TAG") && tag().is_ok_and(|it| it.starts_with(CACHE_SIGNATURE));
        is_tagged.then_some(Derived::Cache)
    }

    /// Why this member of the folder is derived, if it is.
    pub(super) fn member(&self, name: &str) -> Option<Derived> {
        match name {
            "__pycache__" => Some(Derived::Cache),
            "node_modules" if self.has("package.json") => Some(Derived::Packages),
            "Lib" | "lib" | "lib64" if self.has("pyvenv.cfg") => {
                self.has_packages(name).then_some(Derived::Packages)
            }
            STAGING_ELSEWHERE => Some(Derived::Runtime),
            _ if is_set_aside(name) => Some(Derived::Backup),
            _ if name.ends_with(".lock") && self.folder.ends_with(".git") => Some(Derived::Runtime),
            _ => self.is_side_file(name).then_some(Derived::Runtime),
        }
    }

    /// What a side file has is in the copy of its database.
    fn is_side_file(&self, name: &str) -> bool {
        SIDE_FILES.iter().filter_map(|it| name.strip_suffix(it)).any(|owner| {
            database::has_usual_ending(owner) || database::has_header(&self.folder.join(owner))
        })
    }

    fn has_packages(&self, name: &str) -> bool {
        let inside = std::fs::read_dir(self.folder.join(name)).into_iter().flatten().flatten();
        let mut names = inside.map(|it| it.file_name().to_string_lossy().into_owned());
        names.all(|it| it == "site-packages" || it.starts_with("python3."))
    }

    fn has(&self, name: &str) -> bool {
        self.names.binary_search_by(|it| it.as_str().cmp(name)).is_ok()
    }
}
