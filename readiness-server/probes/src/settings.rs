//! The settings that change a verdict. Both programs read this one list, so each means the same in both.

use std::time::Duration;

use readiness_api::Checks;

use crate::probe::{disk, work};
use crate::{Options, duration, usage};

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
            help: "Call a turn or a reply stuck after this long without progress, from 1s to 12h",
        },
    },
    Setting {
        name: "daily_cost",
        variable: "READINESS_DAILY_COST",
        apply: |options, text| dollars(text).map(|it| options.daily_cost = it),
        rejudge: |checks, options| {
            usage::check::rejudge(checks, |it| it.daily_cost = options.daily_cost)
        },
        flag: Flag {
            long: "daily-cost",
            value_name: "USD",
            default_value: "20",
            help: "Call the usage degraded past this cost in 24 hours, or never with `off`",
        },
    },
    Setting {
        name: "daily_tokens",
        variable: "READINESS_DAILY_TOKENS",
        apply: |options, text| tokens(text).map(|it| options.daily_tokens = it),
        rejudge: |checks, options| {
            usage::check::rejudge(checks, |it| it.daily_tokens = options.daily_tokens)
        },
        flag: Flag {
            long: "daily-tokens",
            value_name: "COUNT",
            default_value: "20M",
            help: "Call the usage degraded past this many tokens in 24 hours, cached reads aside, or never with `off`",
        },
    },
];

fn dollars(text: &str) -> Result<Option<f64>, &'static str> {
    let amount =
        |text: &str| text.trim_start_matches('$').trim_end_matches("usd").trim().parse().ok();
    limit(text, amount).ok_or("write an amount in USD above 0, such as 20 or 2.50, or off")
}

fn tokens(text: &str) -> Result<Option<u64>, &'static str> {
    let count = |text: &str| {
        let units = [("k", 1e3), ("m", 1e6), ("b", 1e9), ("", 1.0)];
        let (digits, unit) =
            units.into_iter().find_map(|(name, size)| Some((text.strip_suffix(name)?, size)))?;
        // In `1.000` the point may group thousands, and `1.5` may lack its unit.
        if unit == 1.0 && digits.contains('.') {
            return None;
        }
        Some((digits.trim().replace('_', "").parse::<f64>().ok()? * unit).round())
    };
    let limit = limit(text, count).ok_or("write a count above 0, such as 500k or 20M, or off")?;
    Ok(limit.map(|it| it as u64))
}

/// 0 is refused: it could mean no limit, or no spending.
fn limit(text: &str, number: impl Fn(&str) -> Option<f64>) -> Option<Option<f64>> {
    match &*text.trim().to_ascii_lowercase() {
        "off" | "false" => Some(None),
        text => number(text).filter(|it| it.is_finite() && *it > 0.0).map(Some),
    }
}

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
    fn a_limit_is_read_as_people_write_it_and_a_doubtful_one_is_refused() {
        for text in ["2.5", "$2.50", " 2.5 USD"] {
            assert_eq!(dollars(text), Ok(Some(2.5)), "{text}");
        }
        for text in ["1500000", "1_500_000", "1.5M", "1500 k"] {
            assert_eq!(tokens(text), Ok(Some(1_500_000)), "{text}");
        }
        assert!(tokens("1.000").is_err() && tokens("1.5").is_err());
        assert_eq!((dollars("Off"), tokens("false")), (Ok(None), Ok(None)));
        for text in ["", "0", "-1", "1,5", "nan", "inf", "20 EUR"] {
            assert!(dollars(text).is_err() && tokens(text).is_err(), "{text}");
        }
    }

    #[test]
    fn each_flags_default_is_the_probes_own() {
        let mut options = Options::default();
        for setting in SETTINGS {
            (setting.apply)(&mut options, setting.flag.default_value).unwrap();
        }
        assert_eq!(options, Options::default());
    }
}
