//! Generates the reference's tables of settings. It reads a config of each kind, and joins what the code asked for
//! there with the declarations, so that neither can have a setting that the other lacks.

use std::collections::{BTreeMap, BTreeSet};

use readiness_probes::Options;
use readiness_probes::settings::SETTINGS;
use readiness_reference::{keep, one_of, table};

use super::declared::*;
use super::parse;
use crate::settings::ResolvedThresholds;
use crate::settings::asked::{self, Asked, written};
use crate::target::DEFAULT_TIMEOUT;

const TABLES: &[(&str, &[Row])] = &[
    ("top", TOP),
    ("target", TARGET),
    ("gateway", GATEWAY),
    ("discovery", DISCOVERY),
    ("snapshots", SNAPSHOTS),
    ("http", HTTP),
    ("tmux", TMUX),
    ("maestro", MAESTRO),
    ("host_check", HOST_CHECK),
    ("channel", CHANNEL),
    ("team", TEAM),
    ("thresholds", THRESHOLDS),
];

fn asked_in(text: &str) -> Vec<Asked> {
    asked::during(|| drop(parse(text).expect(text)))
}

/// A config with one table of this kind.
fn sample(table: &str, kind: &str, settings: &str) -> String {
    format!("{table} = {{ kind = '{kind}', {settings} }}")
}

fn code(text: &str) -> String {
    if text.parse::<f64>().is_ok() { text.into() } else { format!("`{text}`") }
}

/// What the code has shown of each declared setting, by its table and its name.
#[derive(Default)]
struct Found(BTreeMap<(&'static str, String), Setting>);

#[derive(Default)]
struct Setting {
    default: Option<String>,
    choices: Vec<&'static str>,
    is_required: bool,
    is_table: bool,
}

impl Found {
    /// Notes the settings that are asked for at `place`, and gives those that none of the `tables` declares.
    fn read(&mut self, text: &str, place: &str, tables: &[&str]) -> Vec<(&'static str, Setting)> {
        let mut others = Vec::new();
        for Asked { name, default, choices, is_table, .. } in
            asked_in(text).into_iter().filter(|it| it.place == place)
        {
            let mut without: toml::Table = text.parse().unwrap();
            let was_set =
                without.iter_mut().any(|(_, it)| it.as_table_mut().unwrap().remove(name).is_some());
            let is_required = was_set && parse(&without.to_string()).is_err();
            let setting =
                Setting { default: default.as_deref().map(code), choices, is_required, is_table };
            let name_there = if place == "[ping]" { format!("ping.{name}") } else { name.into() };
            let declares = |it: &&(&str, &[Row])| {
                tables.contains(&it.0) && it.1.iter().any(|row| row.0 == name_there)
            };
            match TABLES.iter().find(declares) {
                Some((table, _)) => drop(self.0.entry((table, name_there)).or_insert(setting)),
                None if is_table => {}
                None => others.push((name, setting)),
            }
        }
        others
    }

    fn read_declared(&mut self, text: &str, place: &str, tables: &[&str]) {
        let others = Vec::from_iter(self.read(text, place, tables).into_iter().map(|it| it.0));
        assert!(others.is_empty(), "declare {others:?} for {tables:?} in declared.rs");
    }

    fn get(&mut self, table: &'static str, name: &str) -> &mut Setting {
        let found = self.0.get_mut(&(table, name.into()));
        found.unwrap_or_else(|| panic!("`{name}` is declared for {table}, and never read"))
    }

    fn assert_kinds<'a>(&mut self, table: &'static str, declared: impl Iterator<Item = &'a str>) {
        let known = BTreeSet::from_iter(self.get(table, "kind").choices.clone());
        assert_eq!(BTreeSet::from_iter(declared), known, "the kinds of {table} in declared.rs");
    }

    fn row(&mut self, table: &'static str, &(name, words, meaning): &Row) -> Vec<String> {
        let setting = self.get(table, name);
        let is_value = |it: &str| {
            it.parse::<bool>().is_ok()
                || (it.starts_with(|c: char| c.is_ascii_digit()) && !it.contains(' '))
        };
        assert!(!is_value(words.trim_matches('`')), "give `{name}` its default with `fields.or`");
        let default = match &setting.default {
            Some(value) if words.is_empty() => value.clone(),
            None if words.is_empty() && setting.is_required => "required".into(),
            value => {
                assert_eq!(words.contains("{}"), value.is_some(), "the default of `{name}`");
                words.replace("{}", value.as_deref().unwrap_or_default())
            }
        };
        let label = match name.split_once('.') {
            Some((table, name)) => format!("`{name}` in `[{table}]`"),
            None if setting.is_table => format!("`[target.{name}]`"),
            None => format!("`{name}`"),
        };
        vec![label, default, meaning.replace("{}", &one_of(&setting.choices))]
    }
}

/// Such as "`port`, `timeout` (`5s`)". A switch that is off by default needs no word.
fn listed<'a>(settings: impl Iterator<Item = &'a (&'static str, Setting)>) -> String {
    let each = settings.map(|(name, setting)| match setting.default.as_deref() {
        Some(default) if default != "`false`" => format!("`{name}` ({default})"),
        None if !setting.choices.is_empty() => format!("`{name}` ({})", one_of(&setting.choices)),
        _ => format!("`{name}`"),
    });
    Vec::from_iter(each).join(", ")
}

fn host_check_kinds(found: &mut Found) -> String {
    let rows = HOST_CHECK_KINDS.iter().map(|&(kind, settings, fails)| {
        let own =
            found.read(&sample("host_check", kind, settings), "[[host_check]] 1", &["host_check"]);
        vec![code(kind), listed(own.iter()), fails.into()]
    });
    table(&["`kind`", "settings (defaults)", "the check fails when"], rows)
}

fn channel_kinds(found: &mut Found) -> String {
    let rows = CHANNEL_KINDS.iter().map(|&(kind, settings, either)| {
        let mut own = found.read(&sample("channel", kind, settings), "[[channel]] 1", &["channel"]);
        for name in either.split('`').skip(1).step_by(2) {
            own.remove(own.iter().position(|it| it.0 == name).expect(name));
        }
        let required = either.to_owned() + &listed(own.iter().filter(|it| it.1.is_required));
        vec![code(kind), required, listed(own.iter().filter(|it| !it.1.is_required))]
    });
    table(&["`kind`", "required", "optional"], rows)
}

fn values(thresholds: &ResolvedThresholds) -> BTreeMap<&'static str, String> {
    thresholds.listed().map(|(name, value, _)| (name, value.to_string())).collect()
}

/// Only what differs from the usual defaults.
fn thresholds_by_kind() -> String {
    let usual = values(&ResolvedThresholds::default());
    let kinds = TARGET_KINDS.iter().map(|&(kind, settings, _)| {
        let config = parse(&sample("target", kind, settings)).unwrap();
        let mut own = values(&config.targets[0].configured_thresholds);
        own.retain(|name, value| usual[name] != *value);
        (code(kind), own)
    });
    let kinds = Vec::from_iter(kinds.filter(|it| !it.1.is_empty()));
    let names = THRESHOLDS
        .iter()
        .map(|row| row.0)
        .filter(|name| kinds.iter().any(|it| it.1.contains_key(name)));
    let rows = names.map(|name| {
        let cells = kinds.iter().map(|it| it.1.get(name).cloned().unwrap_or_default());
        [code(name)].into_iter().chain(cells).collect()
    });
    table(&Vec::from_iter(["threshold"].into_iter().chain(kinds.iter().map(|it| &*it.0))), rows)
}

#[test]
fn the_reference_has_each_setting_that_is_read_and_no_other() {
    let mut found = Found::default();
    for (place, table) in
        [("", "top"), ("[ping]", "top"), ("[team]", "team"), ("[thresholds]", "thresholds")]
    {
        found.read_declared("", place, &[table]);
    }
    found.read_declared(
        "target.discover = 'a'",
        "[[target]] 1",
        &["target", "gateway", "discovery"],
    );
    for &(kind, settings, tables) in TARGET_KINDS {
        found.read_declared(
            &sample("target", kind, settings),
            "[[target]] 1",
            &[&["target"], tables].concat(),
        );
    }
    let mut tables = vec![
        ("host_check_kinds", host_check_kinds(&mut found)),
        ("channel_kinds", channel_kinds(&mut found)),
        ("thresholds_by_kind", thresholds_by_kind()),
    ];
    found.assert_kinds("target", TARGET_KINDS.iter().map(|it| it.0));
    found.assert_kinds("host_check", HOST_CHECK_KINDS.iter().map(|it| it.0));
    found.assert_kinds("channel", CHANNEL_KINDS.iter().map(|it| it.0));

    // These defaults are not the readers' to apply.
    for (name, value) in values(&ResolvedThresholds::default()) {
        found.get("thresholds", name).default = Some(value);
    }
    for setting in SETTINGS {
        found.get("gateway", setting.name).default = Some(code(setting.flag.default_value));
    }
    let [sidecar, api] = [DEFAULT_TIMEOUT, Options::default().api_timeout].map(|it| written(&it));
    found.get("gateway", "timeout").default = Some(format!("`{sidecar}`, and `{api}`"));
    found.get("target", "kind").default =
        Some(code(parse("[[target]]").unwrap().targets[0].kind_name));
    // A group's `name` is read as every target's is.
    found.0.insert(("discovery", "name".into()), Setting::default());

    for &(name, rows) in TABLES {
        let head =
            [if name == "thresholds" { "threshold" } else { "setting" }, "default", "meaning"];
        tables.push((name, table(&head, rows.iter().map(|row| found.row(name, row)))));
    }
    let (discovery, others): (Vec<_>, _) = tables.into_iter().partition(|it| it.0 == "discovery");
    keep("reference.md", "settings", others);
    keep("kubernetes.md", "settings", discovery);
}

#[test]
fn the_reference_for_screen_patterns_names_each_list() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/targets.md"))
        .unwrap();
    let mut asked = asked_in(&sample("target", "tmux", "session = 'a'"));
    asked.retain(|it| it.place.ends_with("[patterns]") && it.default.is_none());
    assert!(!asked.is_empty());
    for Asked { name, .. } in asked {
        assert!(page.contains(&code(name)), "docs/targets.md lacks `{name}`");
    }
}
