//! From the text of a screen to the agent's state. It has no memory, so an error that stays on the
//! screen is one error however often it is seen.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::patterns::{Meaning, Pattern, Patterns};
use super::state::{State, reset_time};

/// This many errors in a row are a pile.
const PILE: usize = 2;

static TIMER: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\b\d+s\b").ok());

/// A line that means something.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub text: &'a str,
    pub pattern: &'a Pattern,
}

pub(super) struct Reading<'a> {
    pub state: State,
    /// The line that decided, if any did.
    pub line: Option<Line<'a>>,
    /// Nothing that has a meaning lies between a typed message and the input box.
    pub ends_in_message: bool,
}

impl Reading<'_> {
    pub(super) fn is_lone_error(&self) -> bool {
        self.state == State::Idle
            && self.line.is_some_and(|it| it.pattern.meaning == Meaning::Error)
    }

    /// The line that shows work going on.
    pub(super) fn spinner(&self) -> Option<&str> {
        let line = self.line.filter(|_| matches!(self.state, State::Working | State::Retrying))?;
        Some(line.text)
    }

    /// Whether the screen shows seconds that ought to be ticking.
    pub(super) fn shows_timer(&self) -> bool {
        self.spinner().zip(TIMER.as_ref()).is_some_and(|(line, timer)| timer.is_match(line))
    }
}

pub(super) fn read<'a>(screen: &'a str, patterns: &'a Patterns) -> Reading<'a> {
    use Meaning::{Dialog, Error, Finished, Inbound, Limit, LoggedOut, Retrying, Working};
    let matched = |text| Some(Line { text, pattern: patterns.first_to_match(text)? });
    let mut all: Vec<_> = screen.lines().rev().filter_map(matched).collect();
    all.retain(|line| line.pattern.meaning != Meaning::Ignore);
    let lines = deciding(&all);
    let run = |meanings: &'static [Meaning]| {
        lines.iter().copied().take_while(move |line| meanings.contains(&line.pattern.meaning))
    };
    let ends_turn = |line: &Line<'_>| line.pattern.meaning == Finished;
    // The line above a run of `skipped` ones, if it is one of `causes`.
    let behind = |skipped, causes: &[Meaning]| {
        lines.get(run(skipped).count()).filter(|line| causes.contains(&line.pattern.meaning))
    };
    // A limit may bring a menu or the end of the turn, and a message waits while there is work.
    let line = behind(&[Inbound, Dialog, Finished], &[Limit, LoggedOut])
        .filter(|_| run(&[Inbound, Dialog, Finished]).filter(ends_turn).count() <= 1)
        .or_else(|| behind(&[Inbound], &[Working, Retrying, Dialog]))
        .or(lines.first())
        .copied();
    let state = match line.map(|line| line.pattern.meaning) {
        Some(Working) => State::Working,
        Some(Retrying) => State::Retrying,
        Some(LoggedOut) => State::LoggedOut,
        Some(Dialog) => State::InDialog,
        Some(Limit) => {
            let near = run(&[Inbound, Dialog, Finished, Limit]);
            let mut banners = near.filter(|line| line.pattern.meaning == Limit);
            State::Limited { resets: banners.find_map(|line| reset_time(line.text)) }
        }
        Some(Error | Inbound) => {
            let count = |meaning| {
                run(&[Error, Inbound]).filter(|line| line.pattern.meaning == meaning).count()
            };
            match (count(Error), count(Inbound)) {
                (errors @ PILE.., _) => State::Erring { errors },
                (_, 1..) => State::Unanswered,
                _ => State::Idle,
            }
        }
        Some(Finished) => match failed_turns(&lines) {
            errors @ PILE.. => State::Erring { errors },
            _ => State::Idle,
        },
        _ => State::Idle,
    };
    let (state, line) = match (state, in_place_of_answer(&all)) {
        (State::Idle, Some(cause)) => (failing(cause), Some(cause)),
        (State::Unanswered, Some(cause)) if cause.pattern.meaning != Error => {
            (failing(cause), Some(cause))
        }
        (state, _) => (state, line),
    };
    let at_the_end = all.iter().take_while(|line| is_input(line));
    let ends_in_message = at_the_end.filter(|line| line.text.starts_with('❯')).count() > 1;
    Reading { state, line, ends_in_message }
}

fn failing(cause: Line<'_>) -> State {
    State::failing(cause.text, cause.pattern.meaning == Meaning::Error)
}

fn is_input(line: &Line<'_>) -> bool {
    matches!(line.pattern.meaning, Meaning::Prompt | Meaning::Typed)
}

/// The error, or else the notice, that is all that followed the last message.
fn in_place_of_answer<'a>(all: &[Line<'a>]) -> Option<Line<'a>> {
    use Meaning::{Error, Finished, Inbound, Notice, Typed};
    let turn = &all[all.iter().position(|it| !is_input(it) && it.pattern.meaning != Finished)?..];
    let (causes, earlier) =
        turn.split_at(turn.iter().position(|it| !matches!(it.pattern.meaning, Error | Notice))?);
    let cause = causes.iter().find(|it| it.pattern.meaning == Error).or(causes.first());
    cause
        .copied()
        .filter(|_| earlier.first().is_some_and(|it| matches!(it.pattern.meaning, Typed | Inbound)))
}

/// How many of the latest turns brought nothing but errors.
fn failed_turns(lines: &[Line<'_>]) -> usize {
    let mut meanings: Vec<_> = lines.iter().map(|line| line.pattern.meaning).collect();
    meanings.retain(|meaning| *meaning != Meaning::Inbound);
    meanings.dedup_by(|a, b| a == b && *a == Meaning::Error);
    meanings.chunks(2).take_while(|turn| *turn == [Meaning::Finished, Meaning::Error]).count()
}

/// Newest first. A dialog takes the prompt's place, so one that has a prompt below it is over, or quoted.
fn deciding<'a>(all: &[Line<'a>]) -> Vec<Line<'a>> {
    let (mut lines, mut above_prompt) = (Vec::new(), false);
    for line in all {
        match line.pattern.meaning {
            Meaning::Notice => {}
            Meaning::Prompt | Meaning::Typed => above_prompt = true,
            Meaning::Dialog if above_prompt => {}
            _ => lines.push(*line),
        }
    }
    lines
}
