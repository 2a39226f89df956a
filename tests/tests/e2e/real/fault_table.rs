//! The manual's tables of faults, which say what the tests expect.

use std::time::Instant;

use readiness_tests::{Sidecar, http, wait_for_ok};

use super::{measured, stopwatch};

pub(super) struct Row {
    pub fault: &'static str,
    /// What the gateway says of itself, in one cell for each of its routes.
    own_words: Vec<&'static str>,
    check: &'static str,
    detail: &'static str,
    /// Which of `/health` and `/readyz` answer 503.
    refusing: &'static str,
}

/// The rows of the one table in `text`.
pub(super) fn rows(text: &'static str) -> Vec<Row> {
    let cells = |line: &'static str| -> Vec<_> {
        line.trim_matches('|').split('|').map(|it| it.trim_matches([' ', '*'])).collect()
    };
    let mut lines = text.lines().filter(|line| line.starts_with('|')).map(cells);
    let at = lines.next().unwrap().iter().position(|it| *it == "check").unwrap();
    let row = |cells: Vec<_>| Row {
        fault: cells[0],
        own_words: cells[1..at].into(),
        check: cells[at],
        detail: cells[at + 1],
        refusing: cells[at + 2],
    };
    lines.skip(1).map(row).collect()
}

/// A cell may allow several answers.
fn choices(cell: &str) -> Vec<&str> {
    cell.split(" or ").collect()
}

impl Row {
    /// Waits until the sidecar gives the answers in this row, and under the stopwatch until the fault is paged.
    #[track_caller]
    pub(super) fn expect_of(&self, sidecar: &Sidecar) {
        let (began, details) = (Instant::now(), choices(self.detail));
        let statuses = match self.refusing {
            "" => [200, 200],
            "/readyz" => [200, 503],
            "both" => [503, 503],
            other => panic!("{other} names no routes"),
        };
        wait_for_ok(self.fault, || {
            let checks = &sidecar.report()["readiness"]["checks"];
            let said = (
                checks[self.check]["detail"].as_str().unwrap_or(""),
                ["/health", "/readyz"].map(|route| http::get(&sidecar.url(route)).status),
            );
            if details.contains(&said.0) && said.1 == statuses {
                Ok(())
            } else {
                Err(format!("{said:?} in {checks}"))
            }
        });
        measured(&format!("to see: {}", self.fault), began);
        stopwatch::time(self.fault, self.check, &details, sidecar, began);
    }

    /// Waits until the gateway says of itself what this row has.
    #[track_caller]
    pub(super) fn expect_own_words<const N: usize>(&self, ask: impl Fn() -> [String; N]) {
        // Its words may change while a fault is kept for its page.
        if stopwatch::is_on() {
            return;
        }
        wait_for_ok(&format!("the gateway's word on: {}", self.fault), || {
            let said = ask();
            let is_listed = (0..N).all(|at| choices(self.own_words[at]).contains(&&*said[at]));
            if is_listed { Ok(()) } else { Err(format!("{said:?}")) }
        });
    }
}
