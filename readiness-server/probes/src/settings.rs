//! The settings that change a verdict. Both programs read this one list, so each means the same in both.

use std::time::Duration;

use readiness_api::Checks;

use crate::probe::{disk, work};
use crate::{Options, duration};

/// One setting: a flag and a variable of the sidecar, and a variable and a target's setting of the prober.
#[derive(Debug)]
pub struct Setting {
    /// Its name in `prober.toml`.
    pub name: &'static str,
    /// Its environment variable.
    pub variable: &'static str,
    /// Sets it from text. The error says what to write instead.
    pub apply: fn(&mut Options, &str) -> Result<(), &'static str>,
    /// Judges a report's checks again by this setting, whatever value its maker had.
    pub rejudge: fn(&mut Checks, &Options),
    /// The sidecar's flag.
    pub flag: Flag,
}

/// How a setting is shown in `readiness-server --help`.
#[derive(Debug)]
#[expect(missing_docs, reason = "these are the names that clap has for them")]
pub struct Flag {
    pub long: &'static str,
    pub value_name: &'static str,
    pub default_value: &'static str,
    pub help: &'static str,
}

/// Every such setting.
pub const SETTINGS: &[Setting] = &[
    Setting {
        name: "disk_percent",
        variable: "READINESS_DISK_PERCENT",
        apply: |options, text| percent(text).map(|it| options.disk_degraded_percent = it),
        rejudge: |checks, options| disk::rejudge(&mut checks.disk, options),
        flag: Flag {
            long: "disk-percent",
            value_name: "PERCENT",
            default_value: "90",
            help: "Call the disk degraded from this use on",
        },
    },
    Setting {
        name: "unanswered_after",
        variable: "READINESS_UNANSWERED_AFTER",
        apply: |options, text| length(text).map(|it| options.unanswered_after = it),
        rejudge: work::rejudge,
        flag: Flag {
            long: "unanswered-after",
            value_name: "DURATION",
            default_value: "10m",
            help: "Call a turn or a reply stuck after this long without progress",
        },
    },
];

/// The records of turns are kept for a day.
fn length(text: &str) -> Result<Duration, &'static str> {
    let range = Duration::from_secs(1)..=Duration::from_hours(12);
    let length = duration::parse(text).ok().filter(|it| range.contains(it));
    length.ok_or("write a duration from 1s to 12h, such as 10m")
}

/// A fraction such as 0.9 is refused: taken for a percentage, it would degrade every disk.
fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number.filter(|it| (1.0..=100.0).contains(it)).ok_or("write a percentage from 1 to 100")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_flags_default_is_the_probes_own() {
        let mut options = Options::default();
        for setting in SETTINGS {
            (setting.apply)(&mut options, setting.flag.default_value).unwrap();
        }
        assert_eq!(options, Options::default());
    }
}
