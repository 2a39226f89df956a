//! An s6 service, as in an agent's own container image.

use std::path::Path;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::definition::{
    Address, Answer, Ending, QUERY_LIMIT, Scope, Supervised, Supervisor, UnitState,
};
use crate::sys::exit::Exit;
use crate::target::{Evidence, RecoveryActions};

pub(super) const S6: Supervisor = Supervisor {
    name: "s6",
    scope: Scope::System,
    recognise: |lineage| lineage.service_folder("s6-supervise", "/run/service"),
    find_in_files: |clues| clues.service_folder.clone().filter(|folder| Path::new(folder).is_dir()),
    query: |service, subject| Box::pin(query(service, subject)),
};

async fn query(service: &Address, subject: &Supervised<'_>) -> Result<Answer> {
    let s6 = |program, words: &[&str]| {
        service.command(program, &[words, &[&service.name]].concat(), subject)
    };
    let status = s6("s6-svstat", &["-o", "wantedup,pid,exitcode,signum"])?;
    let shown = status.output(QUERY_LIMIT).await?.success()?;
    let [wanted_up, pid, code, signal] = shown.split_whitespace().collect::<Vec<_>>()[..] else {
        bail!("`s6-svstat` printed no status")
    };
    // s6 prints -1 for whatever does not apply.
    let number = |word: &str| word.parse::<i32>().ok().filter(|number| *number >= 0);
    let evidence =
        Evidence::of_exit(number(signal).map(Exit::Signal).or(number(code).map(Exit::Code)));
    let pid = pid.parse().ok();
    let state = if wanted_up == "true" || pid.is_some() {
        UnitState::Running
    } else if !Path::new(&service.name).join("finish").exists() {
        UnitState::StopRequested
    } else if subject.ending.was_told(&evidence) {
        // A `finish` script can give the service up, which looks just like a request to stop it.
        let deaths = s6("s6-svdt", &["-n", "2"])?.output(QUERY_LIMIT).await?.success()?;
        if has_died_again(&deaths, subject.ending) {
            UnitState::Failed
        } else {
            UnitState::StopRequested
        }
    } else {
        UnitState::Failed
    };
    let actions = RecoveryActions::of_supervisor(
        s6("s6-svc", &["-tcu"])?,
        s6("s6-svc", &["-u"])?,
        s6("s6-svc", &["-d"])?,
    );
    Ok(Answer { state, pid, actions, evidence, runs_once: pid.is_some() && wanted_up != "true" })
}

/// Whether both of the last two deaths came after the target's last word. The second was then of a process
/// that recorded nothing.
fn has_died_again(deaths: &str, ending: Ending) -> bool {
    let Ending::Told(last_word) = ending else { return false };
    deaths.lines().filter_map(time_of).filter(|death| *death >= last_word).count() > 1
}

/// A line begins with a TAI64N label, whose clock is 37 s ahead of UTC.
fn time_of(line: &str) -> Option<Timestamp> {
    let seconds = i64::from_str_radix(line.get(1..17)?, 16).ok()?.checked_sub((1 << 62) + 37)?;
    Timestamp::new(seconds, i32::from_str_radix(line.get(17..25)?, 16).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_death_after_the_orderly_one_is_noticed() {
        let deaths = "@400000006b49d22500000000 exitcode 1\n@400000006b49d22700000000 exitcode 1\n";
        let told = |second| Ending::Told(Timestamp::from_second(second).unwrap());
        assert!(has_died_again(deaths, told(1_800_000_000)));
        assert!(!has_died_again(deaths, told(1_800_000_001)));
    }
}
