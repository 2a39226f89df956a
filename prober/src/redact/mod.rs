//! Takes secrets out of text: those that the prober knows, and anything shaped like one.
//!
//! Outside text is redacted where it comes in, and before it is cut, since half a key has no shape.

mod known;
mod shapes;

pub(crate) use known::{consult, remember, remember_variables};

use crate::policy::{Means, Observation};

const MARK: &str = "[redacted]";
/// Anything shorter would be found in ordinary words.
const SHORTEST_SECRET: usize = 8;
/// More than is ever shown of a line.
const LONGEST_LINE: usize = 16_384;

pub(crate) fn redact(text: &str) -> String {
    if text.len() < SHORTEST_SECRET {
        return text.into();
    }
    shapes::hide(&known::hide(text))
}

/// Redacts a log, with the keys that span lines. Of a very long line, the end is left out.
pub(crate) fn lines(log: &str) -> String {
    let cut: Vec<_> =
        log.lines().map(|line| &line[..line.floor_char_boundary(LONGEST_LINE)]).collect();
    redact(&cut.join("\n"))
}

/// Redacts all that the policy may store or say of a look.
pub(crate) fn observation(seen: &mut Observation) {
    let findings = seen.findings.iter_mut().flat_map(|each| [&mut each.summary, &mut each.advice]);
    let no_means = match &mut seen.means {
        Means::None(reason) => Some(reason),
        _ => None,
    };
    let plan = seen.plan.as_mut().map(|plan| &mut plan.reason);
    let texts =
        findings.chain([&mut seen.summary]).chain(no_means).chain(plan).chain(&mut seen.hold);
    texts.for_each(|text| *text = redact(text));
}
