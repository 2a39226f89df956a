//! What a person is told by a prober that has no waits, and that must restart nothing.

use readiness_tests::{Sandbox, wait_for_ok};

use crate::prober::{configure, journal};

/// A message that a fault is over has these words.
pub(super) const ENDED: &str = "no longer";
/// Under these, any fault is paged at once, and any that can lead to a restart does so.
const EAGER: &str =
    "hung_after_seconds = 0\ndegraded_after_seconds = 0\ndegraded_restart_after_seconds = 0
    missed_checks_before_action = 1\nbusy_wait_seconds = 0\nerror_burst_threshold = 1000";

pub(super) struct Pager<'a> {
    sandbox: &'a Sandbox,
}

impl<'a> Pager<'a> {
    /// `target` has the settings of the one `[[target]]`.
    pub(super) fn new(sandbox: &'a Sandbox, target: &str) -> Self {
        configure(sandbox, EAGER, &format!("[[target]]\n{target}\nbackup_every = 0"));
        Self { sandbox }
    }

    #[track_caller]
    fn run(&self) -> String {
        let said = self.sandbox.prober(&["--quiet"]).run().stdout;
        assert!(!journal(self.sandbox).contains("running "), "{}", journal(self.sandbox));
        print!("{said}");
        said
    }

    /// Runs the prober until it has said all of these.
    #[track_caller]
    pub(super) fn says(&self, words: &[&str]) {
        let mut said = String::new();
        wait_for_ok("a message", || {
            said += &self.run();
            let has_all = words.iter().all(|it| said.contains(it));
            has_all.then_some(()).ok_or_else(|| format!("{words:?} in {said}"))
        });
    }

    /// The same, after which it has no more to say.
    #[track_caller]
    pub(super) fn says_once(&self, words: &[&str]) {
        self.says(words);
        self.is_quiet();
    }

    #[track_caller]
    pub(super) fn is_quiet(&self) {
        (0..3).for_each(|_| assert_eq!(self.run(), ""));
    }

    #[track_caller]
    pub(super) fn has_no_news_of(&self, subject: &str) {
        let said: String = (0..3).map(|_| self.run()).collect();
        assert!(!said.contains(subject), "{said}");
    }
}
