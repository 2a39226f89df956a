//! Durations as people type them.

use std::time::Duration;

/// Long enough for any use, and short enough that adding it to a time cannot overflow.
const MAX_SECONDS: u64 = 36_500 * 86_400;

/// Why a text is not a duration.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    /// It has another form.
    #[error("not a duration: write 90s, 5m, 2h, 7d, or a whole number of seconds")]
    Malformed,
    /// It is over a hundred years.
    #[error("too long: the most is 36500d")]
    TooLong,
}

/// Reads `90s`, `5m`, `2h`, `7d`, a sum such as `1h 30m`, or plain seconds.
pub fn parse(text: &str) -> Result<Duration, DurationError> {
    let text = text.trim().to_ascii_lowercase();
    let mut rest = text.as_str();
    let mut seconds = 0u64;
    loop {
        let (digits, after) = split_run(rest, char::is_ascii_digit);
        let (unit, after) = split_run(after, char::is_ascii_alphabetic);
        let scale = match unit {
            _ if digits.is_empty() => return Err(DurationError::Malformed),
            "" if digits == text => 1,
            "s" | "sec" | "secs" | "second" | "seconds" => 1,
            "m" | "min" | "mins" | "minute" | "minutes" => 60,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3600,
            "d" | "day" | "days" => 86_400,
            _ => return Err(DurationError::Malformed),
        };
        seconds = seconds.saturating_add(digits.parse().unwrap_or(u64::MAX).saturating_mul(scale));
        if seconds > MAX_SECONDS {
            return Err(DurationError::TooLong);
        }
        if after.is_empty() {
            return Ok(Duration::from_secs(seconds));
        }
        rest = after;
    }
}

fn split_run(text: &str, belongs: fn(&char) -> bool) -> (&str, &str) {
    let (run, rest) = text.split_at(text.find(|c| !belongs(&c)).unwrap_or(text.len()));
    (run, rest.trim_start())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_usual_forms_are_read_and_others_refused() {
        for (text, seconds) in [("90s", 90), ("5M", 300), (" 7 days ", 604_800), ("300", 300)] {
            assert_eq!(parse(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["", "m", "-5m", "1.5h", "5ms", "1h 30", "5 5", "５m"] {
            assert_eq!(parse(text), Err(DurationError::Malformed), "{text}");
        }
        assert_eq!(parse("99999999999999999999999d"), Err(DurationError::TooLong));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn parts_add_up(d in 0..999u64, h in 0..99u64, m in 0..99u64, s in 0..99u64) {
            let sum = Duration::from_secs(((d * 24 + h) * 60 + m) * 60 + s);
            prop_assert_eq!(parse(&format!("{d}d{h}h {m}m {s}s")), Ok(sum));
        }

        #[test]
        fn no_text_gives_more_than_the_limit(text in "[0-9dhms é-]{0,30}") {
            prop_assert!(parse(&text).unwrap_or_default().as_secs() <= MAX_SECONDS);
        }
    }
}
