//! What is known of why a process died, and how that is put to a person.

use readiness_api::CauseOfDeath;
use readiness_probes::process::Identity;
use serde::{Deserialize, Serialize};

use crate::sys::exit::{Exit, signal_name};

/// A process that a probe has found to be gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Dead {
    /// Its name in observations. It is empty if none has named it.
    pub instance: String,
    /// Another process has already taken its place.
    pub has_successor: bool,
}

/// Each field is evidence about this very process, and is left empty where there is none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Evidence {
    pub process: Option<Identity>,
    pub signal: Option<String>,
    pub code: Option<i32>,
    /// It ended because it was asked to.
    pub orderly: bool,
    /// It records each exit that it has a say in, and did not record this one.
    pub unrecorded: bool,
    /// Its supervisor says that it was killed for lack of memory.
    pub out_of_memory: bool,
    /// The host has killed some process for lack of memory since the target was last up.
    pub host_killed: bool,
    /// A watchdog of its own ended it, for this reason.
    pub watchdog: Option<String>,
    /// The type alone.
    pub exception: Option<String>,
    /// What it used when it was last seen, in words that follow "had".
    pub usage: Option<String>,
}

impl Evidence {
    pub(crate) fn of_exit(exit: Option<Exit>) -> Evidence {
        match exit {
            Some(Exit::Code(code)) => Evidence { code: Some(code), ..Evidence::default() },
            Some(Exit::Signal(number)) => {
                Evidence { signal: Some(signal_name(number)), ..Evidence::default() }
            }
            None => Evidence::default(),
        }
    }

    /// This, with its gaps filled from a source that is trusted less.
    pub(crate) fn or(self, other: Evidence) -> Evidence {
        let was_killed = self.signal.is_some() && self.code.is_none();
        Evidence {
            process: self.process.or(other.process),
            signal: self.signal.or(other.signal),
            code: self.code.or(other.code.filter(|_| !was_killed)),
            orderly: self.orderly || other.orderly,
            unrecorded: self.unrecorded || other.unrecorded,
            out_of_memory: self.out_of_memory || other.out_of_memory,
            host_killed: self.host_killed || other.host_killed,
            watchdog: self.watchdog.or(other.watchdog),
            exception: self.exception.or(other.exception),
            usage: self.usage.or(other.usage),
        }
    }

    /// What [`Self::describe`] says, in one fixed phrase.
    pub(crate) fn manner(&self) -> Option<CauseOfDeath> {
        let killed = match self.host_killed {
            true => CauseOfDeath::ProbablyOutOfMemory,
            false => CauseOfDeath::Killed,
        };
        Some(match (self.signal.as_deref(), self.code) {
            _ if self.out_of_memory => CauseOfDeath::OutOfMemory,
            _ if self.watchdog.is_some() => CauseOfDeath::Crashed,
            (Some("SIGKILL"), _) | (None, Some(KILLED_IN_A_SHELL)) => killed,
            (Some("SIGTERM" | "SIGINT" | "SIGHUP" | "SIGQUIT"), _) => CauseOfDeath::Terminated,
            (Some(_), _) => CauseOfDeath::Crashed,
            (None, None) if self.unrecorded => killed,
            (None, Some(0)) => CauseOfDeath::Exited,
            _ if self.exception.is_some() => CauseOfDeath::Crashed,
            (None, Some(_)) => CauseOfDeath::Failed,
            (None, None) => self.host_killed.then_some(killed)?,
        })
    }

    /// `None` if nothing is known.
    pub(crate) fn describe(&self) -> Option<String> {
        if let Some(reason) = &self.watchdog {
            return Some(format!("its own watchdog ended it, since {reason}"));
        }
        // An exception that was survived explains nothing, and a process that chose its exit was not killed.
        let was_cut_off = self.signal.is_some() || (self.unrecorded && self.code.is_none());
        let exception = self.exception.as_ref().filter(|_| !was_cut_off && !self.out_of_memory);
        let fits_a_kill = self.signal.as_deref().is_none_or(|signal| signal == "SIGKILL")
            && self.code.is_none_or(|code| code == KILLED_IN_A_SHELL)
            && exception.is_none();
        let ending = match (&self.signal, self.code) {
            _ if self.out_of_memory => Some("it was killed for lack of memory".into()),
            (Some(signal), Some(code)) => {
                Some(format!("it received {signal}, and exited with code {code}"))
            }
            (Some(signal), None) => Some(format!("it was killed by {signal}")),
            (None, Some(code)) => Some(format!("it exited with code {code}")),
            (None, None) => self
                .unrecorded
                .then(|| "it recorded no exit, so it was probably killed outright".into()),
        };
        let memory = (self.host_killed && fits_a_kill && !self.out_of_memory).then(|| {
            "the host has killed a process for lack of memory since it was last up".into()
        });
        let exception = exception.map(|name| format!("its last exception was {name}"));
        let mut parts: Vec<String> = [ending, memory, exception].into_iter().flatten().collect();
        if let Some(usage) = &self.usage {
            if parts.is_empty() {
                parts.push("the cause is not known".into());
            }
            parts.push(format!("when last seen it had {usage}"));
        }
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}

/// How a shell or a container reports SIGKILL.
const KILLED_IN_A_SHELL: i32 = 137;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evidence_that_the_ending_contradicts_is_left_out() {
        let hints = || Evidence {
            host_killed: true,
            exception: Some("KeyError".into()),
            ..Evidence::default()
        };
        let with = |exit| Evidence::of_exit(Some(exit)).or(hints()).describe().unwrap();
        assert_eq!(with(Exit::Code(1)), "it exited with code 1; its last exception was KeyError");
        assert_eq!(with(Exit::Signal(11)), "it was killed by SIGSEGV");
        assert_eq!(
            with(Exit::Signal(9)),
            "it was killed by SIGKILL; the host has killed a process for lack of memory since it was last up"
        );
        let certain = Evidence { out_of_memory: true, ..hints() };
        assert_eq!(certain.describe().unwrap(), "it was killed for lack of memory");
        assert_eq!(Evidence::default().describe(), None);
    }

    #[test]
    fn each_ending_has_its_phrase() {
        use CauseOfDeath::*;
        let exit = |exit| Evidence::of_exit(Some(exit));
        let raised = Evidence { exception: Some("KeyError".into()), ..Evidence::default() };
        for (evidence, expected) in [
            (exit(Exit::Signal(9)), Some(Killed)),
            (exit(Exit::Code(137)), Some(Killed)),
            (Evidence { host_killed: true, ..exit(Exit::Signal(9)) }, Some(ProbablyOutOfMemory)),
            (Evidence { host_killed: true, ..exit(Exit::Code(1)) }, Some(Failed)),
            (Evidence { out_of_memory: true, ..exit(Exit::Signal(9)) }, Some(OutOfMemory)),
            (exit(Exit::Signal(15)), Some(Terminated)),
            (exit(Exit::Signal(11)), Some(Crashed)),
            (exit(Exit::Code(1)).or(raised.clone()), Some(Crashed)),
            (Evidence { unrecorded: true, ..raised }, Some(Killed)),
            (exit(Exit::Code(0)), Some(Exited)),
            (Evidence::default(), None),
        ] {
            assert_eq!(evidence.manner(), expected, "{evidence:?}");
        }
    }
}
