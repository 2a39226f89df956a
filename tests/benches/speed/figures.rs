//! Summing up rounds, and printing them beside their targets.

use std::fmt;

use readiness_tests::real::{Lab, with_hermes};

use crate::usage::machine_busy_percent;

/// Runs one section in a lab of its own, and says how busy the machine was with other things.
pub(crate) fn section(title: &str, body: impl FnOnce(&Lab)) {
    with_hermes(|lab| {
        println!("== {title}");
        let load = std::fs::read_to_string("/proc/loadavg").unwrap();
        let load = load.split(' ').next().unwrap();
        println!("before it: load average {load}, cores {:.0}% busy", machine_busy_percent());
        body(lab);
    });
}

/// One quantity, measured once a round.
#[derive(Clone, Default)]
pub(crate) struct Rounds(Vec<f64>);

impl Rounds {
    pub(crate) fn push(&mut self, value: f64) {
        self.0.push(value);
    }

    pub(crate) fn median(&self) -> f64 {
        self.quartiles()[1]
    }

    /// The width of the middle half, as a share of the median.
    pub(crate) fn noise(&self) -> f64 {
        let [low, median, high] = self.quartiles();
        (high - low) / median
    }

    /// Round by round, so that a slow spell of the machine cancels out.
    pub(crate) fn over(&self, peer: &Self) -> Self {
        assert_eq!(self.0.len(), peer.0.len());
        self.0.iter().zip(&peer.0).map(|(ours, theirs)| ours / theirs).collect()
    }

    fn quartiles(&self) -> [f64; 3] {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        [last / 4, last / 2, last - last / 4].map(|index| sorted[index])
    }
}

impl FromIterator<f64> for Rounds {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

/// The median, and the middle half in brackets.
impl fmt::Display for Rounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(2);
        let [low, median, high] = self.quartiles().map(|value| format!("{value:.digits$}"));
        write!(f, "{:<1$}", format!("{median} ({low} to {high})"), f.width().unwrap_or(0))
    }
}

pub(crate) fn at_least(what: &str, value: f64, target: f64) {
    verdict(what, value, value >= target, &format!("{target:.2} or more"));
}

pub(crate) fn at_most(what: &str, value: f64, target: f64) {
    verdict(what, value, value <= target, &format!("{target:.2} or less"));
}

fn verdict(what: &str, value: f64, met: bool, target: &str) {
    println!("{:<7}{what}: {value:.2} (target {target})", if met { "met" } else { "MISSED" });
}
