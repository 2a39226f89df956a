use std::fs;
use std::os::unix::fs::symlink;

use jiff::{SignedDuration, Timestamp};
use walkdir::WalkDir;

use super::super::Commit;
use super::super::index::{self, Entry, Group, mode_of};
use super::super::manifest::Manifest;
use super::super::pieces::Piece;
use super::*;

/// Restores a snapshot into a home that has `file`, the folders `dir/sub`, a link `alias` to `dir`, and a link
/// `dangling` to `absent`. A name that ends with `/` is a folder, and one that ends with `@` is a link out of the
/// home. It asserts that nothing changes where that link leads, and gives the names that the home then has.
fn restore(names: &[&str]) -> Result<Vec<String>> {
    let top = tempfile::tempdir().unwrap();
    let [home, out, snapshot] = ["home", "out", "snapshot"].map(|it| top.path().join(it));
    for folder in [&home.join("dir/sub"), &out.join("sub"), &snapshot] {
        fs::create_dir_all(folder).unwrap();
    }
    fs::write(home.join("file"), "Text.").unwrap();
    symlink("dir", home.join("alias")).unwrap();
    symlink("absent", home.join("dangling")).unwrap();
    let entry = |name: &&str| {
        let kind = match name.chars().last() {
            Some('/') => Kind::Folder,
            Some('@') => Kind::Link(out.to_str().unwrap().into()),
            _ => Kind::File,
        };
        let path = name.trim_end_matches(['/', '@']).into();
        Entry { path, kind, mode: 0o711, ..Entry::default() }
    };
    let mut index = index::Writer::new(&snapshot).unwrap();
    // An index has at least one piece, though these files are empty.
    let (sha256, stored_sha256, path) = Default::default();
    let pieces = vec![Piece { bytes: 0, sha256, stored_sha256, path }];
    index.add(&Group { entries: names.iter().map(entry).collect(), pieces }).unwrap();
    index.finish().unwrap();
    Manifest { home: home.clone(), ..Manifest::new() }.write(&snapshot).unwrap();

    let list = |folder: &Path| {
        let all = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
        let name = |path: &Path| path.strip_prefix(folder).unwrap().display().to_string();
        all.map(|it| (name(it.path()), mode_of(&it.path().symlink_metadata().unwrap())))
            .collect::<Vec<_>>()
    };
    let (before, folder) = (list(&out), top.path().join("snapshots"));
    let stage = Stage {
        place: Place {
            home: home.clone(),
            default_folder: folder.clone(),
            own_folders: [folder.clone(), folder.clone()],
            folder,
            set_aside: Vec::new(),
            owner: Default::default(),
        },
        kind: String::new(),
        contents: Contents::default(),
        holdings: Vec::new(),
        request: Request { scope: Scope::All, from: Some(snapshot) },
        dry_run: false,
    };
    let restored = stage.run().and_then(|_| Commit { home: home.clone() }.run());
    assert_eq!(list(&out), before, "{names:?}");
    restored.map(|_| list(&home).into_iter().map(|(name, _)| name).collect())
}

#[test]
fn nothing_is_unpacked_through_a_link_that_has_another_name() {
    for (names, words) in [
        (["alias/new@", "dir/new/x"], "through a link"),
        (["a//b@", "a/b/x"], "no path below a home"),
    ] {
        let error = format!("{:#}", restore(&names).unwrap_err());
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_link_that_the_restore_brings_to_life_is_not_followed() {
    let names = restore(&["absent@", "dangling/", "dangling/x"]).unwrap();
    assert!(names.contains(&"dangling/x".into()), "{names:?}");
}

#[test]
fn no_mode_is_set_through_a_link_that_has_replaced_a_folder() {
    restore(&["dir@", "dir/sub/"]).unwrap();
}

#[test]
fn nothing_is_set_aside_through_a_link() {
    let soon = (0..120).map(|it| Timestamp::now() + SignedDuration::from_secs(it));
    let links = soon.map(|it| format!("before-restore-{}@", it.strftime("%Y%m%d-%H%M%S")));
    let links: Vec<_> = links.collect();
    let names: Vec<_> = links.iter().map(String::as_str).chain(["file"]).collect();
    let error = format!("{:#}", restore(&names).unwrap_err());
    assert!(error.contains("behind a link"), "{error}");
}

#[test]
fn a_snapshot_cannot_replace_the_plan_of_its_restore() {
    let names = restore(&[".restore/plan.json", "new"]).unwrap();
    assert!(names.contains(&"new".into()), "{names:?}");
    assert!(names.iter().all(|it| !it.ends_with("plan.json")), "{names:?}");
}
