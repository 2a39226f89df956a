//! A gateway's version, for comparing.

/// The first three numbers of a version. One that is missing counts as 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub [u32; 3]);

impl Version {
    /// `None` unless the text begins with a number.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = numbers_of(text)?.split('.').map_while(|it| it.parse().ok());
        Some(Self([numbers.next()?, numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)]))
    }
}

/// Only the numbers of a version, since the rest is free text.
pub fn numbers_of(text: &str) -> Option<&str> {
    let numbers =
        text.split(|c: char| !c.is_ascii_digit() && c != '.').next()?.trim_end_matches('.');
    (1..=20).contains(&numbers.len()).then_some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_by_their_numbers() {
        assert_eq!(Version::parse("0.22.2.post1"), Some(Version([0, 22, 2])));
        assert!(Version::parse("2026.12") > Version::parse("2026.9.6-beta"));
        assert_eq!(Version::parse("main"), None);
    }
}
