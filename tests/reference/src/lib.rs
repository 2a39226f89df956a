//! Keeps the manual's generated tables equal to the declarations that they are made from.
//!
//! Such a table stands between the lines `<!--generated:FAMILY/NAME-->` and `<!--end-->`.

#![expect(clippy::unwrap_used, clippy::panic, reason = "only tests call it")]

mod command_line;

use std::collections::BTreeMap;
use std::fs;
use std::sync::{Mutex, PoisonError};

pub use self::command_line::command_line;

const END: &str = "<!--end-->";
const UPDATE: &str = "UPDATE_REFERENCE=1 cargo test --workspace --lib --bin prober reference";

/// Fails unless a page in `docs/` has just these tables of the family. With `UPDATE_REFERENCE=1`, it rewrites them.
pub fn keep<'a>(page: &str, family: &str, tables: impl IntoIterator<Item = (&'a str, String)>) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let path = format!("{}/../../docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let old = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
    let (start, mut tables) = (format!("<!--generated:{family}/"), BTreeMap::from_iter(tables));
    let mut parts = old.split(&start);
    let mut new = parts.next().unwrap().to_owned();
    for part in parts {
        let (name, rest) = part.split_once("-->").unwrap();
        let table = tables.remove(name).unwrap_or_else(|| panic!("nothing makes {family}/{name}"));
        let (_, rest) = rest.split_once(END).filter(|it| !it.0.contains("<!--")).unwrap();
        new += &format!("{start}{name}-->\n{table}{END}{rest}");
    }
    if let Some(name) = tables.keys().next() {
        panic!("docs/{page} needs the lines {start}{name}--> and {END}. Then run: {UPDATE}");
    }
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        fs::write(path, new).unwrap();
    } else if let Some((old, new)) = old.lines().zip(new.lines()).find(|(old, new)| old != new) {
        panic!("docs/{page} is out of date. Run: {UPDATE}\n-{old}\n+{new}");
    }
}

/// A Markdown table.
pub fn table(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let line = |cells: &[&str]| format!("| {} |\n", cells.join(" | ")).replace("  ", " ");
    let rows = rows.into_iter().map(|row| line(&Vec::from_iter(row.iter().map(String::as_str))));
    line(head) + &"|---".repeat(head.len()) + "|\n" + &rows.collect::<String>()
}

/// "`a`, `b` or `c`".
pub fn one_of(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let words = Vec::from_iter(words.into_iter().map(|word| format!("`{}`", word.as_ref())));
    match words.split_last() {
        Some((last, others @ [_, ..])) => format!("{} or {last}", others.join(", ")),
        _ => words.concat(),
    }
}

/// `text` with what the manual adds to it. A note that is only a link takes the place of its words, and any other
/// follows the text.
pub fn with_note(text: String, note: &str) -> String {
    match note.strip_prefix('[').filter(|_| note.ends_with(')')).and_then(|it| it.split_once("]("))
    {
        Some((words, _)) if text.contains(words) => text.replacen(words, note, 1),
        Some(_) => panic!("{text:?} lacks the words of {note}"),
        None => format!("{text} {note}"),
    }
}
