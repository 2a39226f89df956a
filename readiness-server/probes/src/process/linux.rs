//! Processes as `/proc` shows them.

use std::fs::File;
use std::io::{self, Read};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::{Identity, Liveness};

pub(super) const START_TOLERANCE: u64 = 0;

/// The process with this pid, else `Gone` or `Unknown`.
pub(super) fn find(pid: u32) -> Result<(Identity, Liveness), Liveness> {
    let valid_pid = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(Liveness::Gone)?;
    let mut stat = [0; 2048];
    match File::open(format!("/proc/{pid}/stat")).and_then(|mut file| file.read(&mut stat)) {
        Ok(length) => match parse_stat(&String::from_utf8_lossy(&stat[..length])) {
            Some((_, Liveness::Gone)) => Err(Liveness::Gone),
            Some((start_time, liveness)) => Ok((Identity { pid, start_time }, liveness)),
            None => Err(Liveness::Unknown),
        },
        // /proc may hide other users' processes, or not be mounted. The kernel itself cannot.
        Err(error) if is_absence(&error) && test_kill_process(valid_pid) == Err(Errno::SRCH) => {
            Err(Liveness::Gone)
        }
        Err(_) => Err(Liveness::Unknown),
    }
}

fn is_absence(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::SRCH))
}

fn parse_stat(stat: &str) -> Option<(u64, Liveness)> {
    // The name before the last bracket may hold anything. Field numbers are those of proc_pid_stat(5).
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_ascii_whitespace().collect();
    let field = |number: usize| fields.get(number - 3).copied();
    let is_thread = field(38)? == "-1";
    let liveness = match field(3)? {
        _ if is_thread => Liveness::Gone,
        "Z" | "X" => Liveness::Gone,
        "T" | "t" => Liveness::Suspended,
        _ => Liveness::Running,
    };
    Some((field(22)?.parse().ok()?, liveness))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_process_name_shifts_the_fields(name in "[a Z()\n]{0,15}") {
            let numbers: Vec<String> = (4..=52).map(|number| number.to_string()).collect();
            let stat = format!("7 ({name}) S {}\n", numbers.join(" "));
            prop_assert_eq!(parse_stat(&stat), Some((22, Liveness::Running)));
        }
    }
}
