//! Makes a document of libyaml's events, by the rules of PyYAML's safe loader and within our own limits.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use libyaml_safer::{Event, EventData, Parser, ScalarStyle};

use super::node::{Entries, Node};
use super::{Keys, Verdict};

/// Counted with every alias written out, as the gateway's own code walks them.
const MAX_VALUES: usize = 20_000;
/// Long text counts as one more value for each so many bytes.
const BYTES_PER_VALUE: usize = 200;
const MAX_DEPTH: usize = 64;

const TAG_PREFIX: &str = "tag:yaml.org,2002:";
const SAFE_TAGS: [&str; 14] = [
    "binary",
    "bool",
    "float",
    "int",
    "map",
    "merge",
    "null",
    "omap",
    "pairs",
    "seq",
    "set",
    "str",
    "timestamp",
    "value",
];

pub(super) fn compose(text: &str, keys: Keys) -> Result<Node, Verdict> {
    match document(text, keys) {
        Err(Verdict::Invalid { .. }) | Ok(Node::Text(_)) if is_read_differently(text) => {
            Err(Verdict::PastLimits)
        }
        read => read,
    }
}

/// Whether it has a line separator or an anchor that ends in one place for libyaml, and in another for ruamel.
fn is_read_differently(text: &str) -> bool {
    let anchors = text.split([' ', '\n', '[', ',']).filter_map(|word| word.strip_prefix('&'));
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-]}\r".contains(c);
    text.contains(['\u{85}', '\u{2028}', '\u{2029}']) || !anchors.flat_map(str::chars).all(is_plain)
}

fn document(text: &str, keys: Keys) -> Result<Node, Verdict> {
    let mut parser = Parser::new();
    parser.set_input(text.as_bytes());
    let mut composer = Composer { text, parser, anchors: HashMap::new(), values: 0, keys };
    let mut top = None;
    loop {
        let event = composer.next()?;
        match event.data {
            EventData::StreamEnd => return Ok(top.unwrap_or(Node::Empty)),
            EventData::DocumentStart { .. } if top.is_some() => return Err(invalid(&event)),
            EventData::DocumentStart { .. } => {
                let first = composer.next()?;
                top = Some(composer.node(&first, Place { depth: 0, is_special: false })?);
            }
            _ => {}
        }
    }
}

struct Composer<'a> {
    text: &'a str,
    parser: Parser<&'a [u8]>,
    /// Each with how many values it stands for. `None` until its end.
    anchors: HashMap<String, Option<(Node, usize)>>,
    values: usize,
    keys: Keys,
}

#[derive(Clone, Copy)]
struct Place {
    depth: usize,
    /// Under a merge key or a tag, where PyYAML skips some of its rules.
    is_special: bool,
}

impl Place {
    fn refuse(self, event: &Event) -> Verdict {
        if self.is_special { Verdict::PastLimits } else { invalid(event) }
    }
}

fn invalid(event: &Event) -> Verdict {
    Verdict::Invalid { line: Some(event.start_mark.line + 1) }
}

/// Whether a parser in Python, PyYAML's or ruamel's, may take what libyaml refuses. Hermes tries both kinds.
fn is_disputed(problem: &str, text: &str) -> bool {
    match problem {
        "found invalid Unicode character escape code"
        | "found unexpected ':'"
        | "found a tab character where an indentation space is expected" => true,
        // A name with other characters than libyaml allows.
        "did not find expected alphabetic or numeric character" => text.contains('&'),
        // An empty key.
        "did not find expected key"
            if text.split(['\n', '\r']).any(|it| it.trim_start().starts_with(':')) =>
        {
            true
        }
        // A word that starts with a colon, between brackets or braces.
        "did not find expected node content"
            if text.split(['[', '{', ',']).skip(1).any(|it| it.trim_start().starts_with(':')) =>
        {
            true
        }
        // An empty key in a list.
        "did not find expected ',' or ']'"
            if text
                .split('?')
                .skip(1)
                .any(|rest| rest.trim_start().starts_with([',', ']', ':'])) =>
        {
            true
        }
        _ => text.contains('\u{feff}'),
    }
}

impl Composer<'_> {
    fn next(&mut self) -> Result<Event, Verdict> {
        self.parser.parse().map_err(|error| match error.problem_mark() {
            _ if is_disputed(error.problem(), self.text) => Verdict::PastLimits,
            mark => Verdict::Invalid { line: mark.map(|mark| mark.line + 1) },
        })
    }

    /// The start of the next item or key, or `None` at the end of its list or mapping.
    fn next_inside(&mut self) -> Result<Option<Event>, Verdict> {
        let event = self.next()?;
        Ok((!matches!(event.data, EventData::SequenceEnd | EventData::MappingEnd)).then_some(event))
    }

    fn count(&mut self, values: usize) -> Result<(), Verdict> {
        self.values += values;
        if self.values > MAX_VALUES { Err(Verdict::PastLimits) } else { Ok(()) }
    }

    fn node(&mut self, start: &Event, place: Place) -> Result<Node, Verdict> {
        let (anchor, tag) = match &start.data {
            EventData::Alias { anchor } => {
                let known = self.anchors.get(anchor).ok_or_else(|| invalid(start))?;
                let (node, values) = known.clone().ok_or(Verdict::PastLimits)?;
                return self.count(values).map(|()| node);
            }
            EventData::Scalar { anchor, tag, .. }
            | EventData::SequenceStart { anchor, tag, .. }
            | EventData::MappingStart { anchor, tag, .. } => (anchor, tag.as_deref()),
            _ => return Err(Verdict::PastLimits),
        };
        let tag = match tag.filter(|tag| *tag != "!").map(|tag| tag.strip_prefix(TAG_PREFIX)) {
            None => None,
            Some(Some(name)) if SAFE_TAGS.contains(&name) => Some(name),
            Some(Some(name)) if name.starts_with('!') => return Err(Verdict::PastLimits),
            Some(_) => return Err(place.refuse(start)),
        };
        let is_known =
            anchor.as_ref().is_some_and(|name| self.anchors.insert(name.clone(), None).is_some());
        if is_known && self.keys == Keys::MayRepeat {
            return Err(invalid(start));
        }
        let before = self.values;
        self.count(1)?;
        let inside =
            Place { depth: place.depth + 1, is_special: place.is_special || tag.is_some() };
        let node = match &start.data {
            EventData::Scalar { value, style, .. } => {
                self.count(value.len() / BYTES_PER_VALUE)?;
                let is_text = tag.map_or(*style != ScalarStyle::Plain, |tag| tag == "str");
                if is_text { Node::Text(value.as_str().into()) } else { Node::plain(value) }
            }
            _ if inside.depth > MAX_DEPTH => return Err(Verdict::PastLimits),
            EventData::SequenceStart { .. } => self.list(inside)?,
            _ => self.mapping(inside)?,
        };
        if let Some(name) = anchor {
            self.anchors.insert(name.clone(), Some((node.clone(), self.values - before)));
        }
        Ok(node)
    }

    fn list(&mut self, place: Place) -> Result<Node, Verdict> {
        let mut items = Vec::new();
        while let Some(start) = self.next_inside()? {
            items.push(self.node(&start, place)?);
        }
        Ok(Node::List(items.into()))
    }

    /// The last of equal keys wins. A merge adds only what is absent.
    fn mapping(&mut self, place: Place) -> Result<Node, Verdict> {
        let (mut entries, mut written) = (Entries::new(), HashSet::new());
        while let Some(start) = self.next_inside()? {
            let is_merge = matches!(
                &start.data,
                EventData::Scalar { value, plain_implicit: true, .. } if value == "<<"
            );
            let key = self.node(&start, place)?;
            let value = self.next()?;
            let value =
                self.node(&value, Place { is_special: place.is_special || is_merge, ..place })?;
            match key {
                _ if is_merge => merge(&mut entries, &value).ok_or_else(|| place.refuse(&start))?,
                Node::Text(ref text) | Node::Number(ref text)
                    if self.keys == Keys::Unique
                        && !written.insert((discriminant(&key), text.clone())) =>
                {
                    return Err(place.refuse(&start));
                }
                Node::Text(key) => drop(entries.insert(key, value)),
                // ruamel makes a tuple of it.
                Node::List(_) => return Err(Verdict::PastLimits),
                // Python cannot hash this. It is what `key: {{ template }}` amounts to.
                Node::Map(_) => return Err(place.refuse(&start)),
                _ => {}
            }
        }
        Ok(Node::Map(entries.into()))
    }
}

/// `None` unless `from` is a mapping or a list of them.
fn merge(entries: &mut Entries, from: &Node) -> Option<()> {
    let sources = if let Node::List(items) = from { items } else { std::slice::from_ref(from) };
    for source in sources {
        let Node::Map(source) = source else { return None };
        for (key, value) in source.iter() {
            entries.entry(key.clone()).or_insert_with(|| value.clone());
        }
    }
    Some(())
}
