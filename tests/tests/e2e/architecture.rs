//! The prober's source keeps to the rules of docs/architecture.md.

use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

const PROBER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../prober");

/// Each may import only from those before it.
const LAYERS: [&str; 16] = [
    "sys",
    "settings",
    "store",
    "target",
    "supervisor",
    "team",
    "backup",
    "gateway",
    "group",
    "kinds",
    "notify",
    "config",
    "engine",
    "control",
    "chat",
    "app",
];

/// Kinds whose names are also words for something else: the protocol, the machine, and the team's server.
const SHARED_NAMES: &[&str] = &["http", "host", "maestro"];

struct Source {
    /// The path of its module, from the crate's root.
    module: Vec<String>,
    tokens: TokenStream,
}

impl Source {
    fn new(module: &str, text: &str) -> Source {
        Source {
            module: module.split("::").map(String::from).collect(),
            tokens: text.parse().unwrap(),
        }
    }

    fn name(&self) -> String {
        self.module.join("::")
    }

    /// The paths within the crate that it names, in a `use` or anywhere else, from the crate's root.
    fn paths(&self) -> Vec<Vec<String>> {
        let mut found = Vec::new();
        find_paths(self.tokens.clone(), &self.module, &mut found);
        found
    }

    /// Its identifiers and literals. A comment is neither.
    fn words(&self) -> Vec<String> {
        fn add(tokens: TokenStream, words: &mut Vec<String>) {
            for token in tokens {
                match token {
                    TokenTree::Group(group) if group.stream().to_string().starts_with("doc =") => {}
                    TokenTree::Group(group) => add(group.stream(), words),
                    TokenTree::Punct(_) => {}
                    word => words.push(word.to_string()),
                }
            }
        }
        let mut words = Vec::new();
        add(self.tokens.clone(), &mut words);
        words
    }
}

fn find_paths(tokens: TokenStream, module: &[String], found: &mut Vec<Vec<String>>) {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let is_colon = |at: usize| tokens.get(at).is_some_and(|token| token.to_string() == ":");
    for (at, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Group(group) if at >= 2 && tokens[at - 2].to_string() == "mod" => {
                find_paths(
                    group.stream(),
                    &[module, &[tokens[at - 1].to_string()]].concat(),
                    found,
                );
            }
            TokenTree::Group(group) => find_paths(group.stream(), module, found),
            TokenTree::Ident(word)
                if (word == "crate" || word == "super")
                    && is_colon(at + 1)
                    && (at < 2 || !(is_colon(at - 1) && is_colon(at - 2))) =>
            {
                follow(&tokens[at..], module.to_vec(), found);
            }
            _ => {}
        }
    }
}

/// Reads the path that `tokens` begin with, and each branch of its braces.
fn follow(tokens: &[TokenTree], mut path: Vec<String>, found: &mut Vec<Vec<String>>) {
    for segment in tokens.chunks(3) {
        match &segment[0] {
            TokenTree::Ident(word) if word == "crate" => path.clear(),
            TokenTree::Ident(word) if word == "super" => drop(path.pop()),
            TokenTree::Ident(word) => path.push(word.to_string()),
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                let inner: Vec<_> = group.stream().into_iter().collect();
                let branches =
                    inner.split(|token| token.to_string() == ",").filter(|it| !it.is_empty());
                return branches.for_each(|branch| follow(branch, path.clone(), found));
            }
            glob => path.push(glob.to_string()),
        }
        if segment.len() < 3 || segment[1..].iter().any(|token| token.to_string() != ":") {
            break;
        }
    }
    found.push(path);
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// Every file of the prober but `main.rs`.
fn sources() -> Vec<Source> {
    let root = Path::new(PROBER).join("src");
    let files = files_in(&root).into_iter().filter_map(|path| {
        let name = path.strip_prefix(&root).unwrap().to_str()?.strip_suffix(".rs")?;
        let module = name.trim_end_matches("/mod").replace('/', "::");
        (module != "main").then(|| Source::new(&module, &fs::read_to_string(&path).unwrap()))
    });
    let sources: Vec<_> = files.collect();
    assert!(sources.len() > 100, "only {} files were found", sources.len());
    sources
}

/// The folders of `kinds/`.
fn kinds() -> Vec<String> {
    let entries = fs::read_dir(Path::new(PROBER).join("src/kinds")).unwrap().map(Result::unwrap);
    entries
        .filter(|it| it.path().is_dir())
        .map(|it| it.file_name().into_string().unwrap())
        .collect()
}

fn wrong_way_imports(source: &Source) -> Vec<String> {
    let rank = |path: &[String]| {
        LAYERS.iter().position(|layer| path.first().is_some_and(|it| it == layer))
    };
    let own = rank(&source.module).unwrap_or_else(|| panic!("{} is in no layer", source.name()));
    let wrong = source.paths().into_iter().filter(|path| rank(path).is_none_or(|it| it > own));
    wrong.map(|path| format!("{} imports {}", source.name(), path.join("::"))).collect()
}

/// Only its own folder and the list may refer to a kind. A sentence for a person may still mention one.
fn mentions_of(kind: &str, source: &Source) -> Vec<String> {
    let own = ["kinds", kind].map(String::from);
    let is_test = source.module.iter().any(|it| it == "tests");
    if source.module.starts_with(&own) || source.name() == "kinds" || is_test {
        return Vec::new();
    }
    let paths = source.paths().into_iter().filter(|path| path.starts_with(&own));
    let words = source.words().into_iter().filter(|word| match word.starts_with(['"', '\'']) {
        _ if SHARED_NAMES.contains(&kind) => false,
        // Its strings are the names of programs, such as tmux, that may be any target's parent.
        true if source.name() == "supervisor::ancestors" => false,
        true => word.trim_matches('"') == kind,
        false => word.to_lowercase().split('_').any(|part| part.starts_with(kind)),
    });
    let named = paths.map(|path| path.join("::")).chain(words);
    named.map(|name| format!("{} names {name}", source.name())).collect()
}

#[test]
fn each_layer_imports_only_from_those_before_it() {
    assert_eq!(sources().iter().flat_map(wrong_way_imports).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn nothing_outside_a_kinds_folder_and_the_list_names_it() {
    let (kinds, sources) = (kinds(), sources());
    assert!(kinds.len() >= 5);
    let each = kinds.iter().flat_map(|kind| sources.iter().flat_map(|it| mentions_of(kind, it)));
    let hint = "if a kind's name is also an ordinary word, add it to SHARED_NAMES";
    assert_eq!(each.collect::<Vec<_>>(), [""; 0], "{hint}");
}

#[test]
fn a_breach_is_found_however_it_is_written() {
    for text in [
        "use crate::engine::Context;",
        "use crate::{sys::clock, engine};",
        "use super::super::engine::*;",
        "use crate::*;",
        "fn f() { g(|| crate::engine::run()) }",
        "mod tests { use super::super::super::engine; }",
    ] {
        assert_eq!(wrong_way_imports(&Source::new("store::file", text)).len(), 1, "{text}");
    }
    let sound = "use crate::sys::{clock, fs}; use super::*; pub(crate) fn f() {} // crate::app";
    assert_eq!(wrong_way_imports(&Source::new("store::file", sound)), [""; 0]);
    for (kind, text) in [
        ("http", "use super::super::http::KIND;"),
        ("tmux", "fn f() { name == \"tmux\" }"),
        ("tmux", "struct S { is_tmux: bool }"),
    ] {
        assert_eq!(mentions_of(kind, &Source::new("kinds::host::check", text)).len(), 1, "{text}");
    }
}

#[test]
fn the_policy_depends_on_nothing_that_does_io() {
    let manifest: toml::Table =
        fs::read_to_string(Path::new(PROBER).join("policy/Cargo.toml")).unwrap().parse().unwrap();
    let dependencies: Vec<_> = manifest["dependencies"].as_table().unwrap().keys().collect();
    assert_eq!(dependencies, ["jiff", "readiness-api", "serde", "serde_json"]);
}
