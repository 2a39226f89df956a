//! Hermes's error log.

use readiness_probes::Home;
use readiness_probes::hermes_layout::{ERROR_LOG, ROTATED_ERROR_LOG};
use readiness_probes::log_line::{self, Level};

use crate::gateway::home::LogCursor;
use crate::gateway::home::log::{self, NewErrors};
use crate::target::LogTail;

/// Logs an error for each attempt at a call to the model, even one that a retry or a person's `/stop` makes
/// harmless. The check `turns` judges what came of them.
const ATTEMPTS: &str = "agent.chat_completion_helpers";

/// With no cursor, what is there is old news.
pub(super) fn count_new(home: &Home, cursor: Option<LogCursor>) -> (NewErrors, LogCursor) {
    let Some(cursor) = cursor else {
        return (NewErrors::default(), LogCursor::at_end_of(&home.join(ERROR_LOG)));
    };
    let (text, cursor) = read_new(home, cursor);
    let records = text.lines().filter_map(log_line::parse);
    let errors =
        records.filter(|line| line.level >= Level::Error && !line.logger.ends_with(ATTEMPTS));
    (errors.map(|line| line.message).collect(), cursor)
}

pub(super) fn read_new(home: &Home, cursor: LogCursor) -> (String, LogCursor) {
    log::read_new(&home.join(ERROR_LOG), &home.join(ROTATED_ERROR_LOG), cursor)
}

/// The last error that a gateway has logged of its own start, such as why it would not take over.
pub(super) fn complaint(home: &Home, since: LogCursor) -> Option<String> {
    let (text, _) = read_new(home, since);
    let is_of_start =
        |logger: &str| logger.ends_with("gateway.run") || logger.ends_with(".gateway");
    let mut records = text.lines().filter_map(log_line::parse);
    let last = records.rfind(|it| it.level >= Level::Error && is_of_start(it.logger))?;
    Some(last.message.into())
}

pub(super) fn tail(home: &Home, lines: usize) -> Option<LogTail> {
    log::tail(&home.join(ERROR_LOG), lines)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const ERROR: &str = "2026-01-01 00:00:00,000 ERROR gateway.run: it broke\n";

    #[test]
    fn each_error_is_counted_once_across_half_lines_rotation_and_truncation() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::new(folder.path());
        std::fs::create_dir(home.join("logs")).unwrap();
        let append = |text: &str| {
            let mut log = std::fs::File::options()
                .append(true)
                .create(true)
                .open(home.join(ERROR_LOG))
                .unwrap();
            log.write_all(text.as_bytes()).unwrap();
        };
        let mut cursor = None;
        let mut count = || {
            let (NewErrors { count, .. }, next) = count_new(&home, cursor);
            cursor = Some(next);
            count
        };

        append(&ERROR.repeat(5));
        assert_eq!(count(), 0, "the first probe sets the baseline");
        append(&format!(
            "{ERROR}2026-01-01 00:00:00,000 WARNING x: an ERROR in prose\n  traceback ERROR \n{}",
            &ERROR[..35]
        ));
        assert_eq!(count(), 1);
        append(&ERROR[35..]);
        assert_eq!((count(), count()), (1, 0));
        append(ERROR);
        std::fs::rename(home.join(ERROR_LOG), home.join(ROTATED_ERROR_LOG)).unwrap();
        append(&ERROR.repeat(2));
        assert_eq!(count(), 3);
        std::fs::write(home.join(ERROR_LOG), ERROR).unwrap();
        assert_eq!(count(), 1);
    }
}
