//! What takes too long for every run of CI.

mod abilities;
mod faults;
mod no_alarm;
mod recovery;
mod turns;
mod usage;

use super::{AGENT_DATABASE, SHARED_DATABASE};

/// Overwrites the start of a file in place, and returns what was there.
fn overwrite(path: &std::path::Path, bytes: [u8; 16]) -> [u8; 16] {
    use std::os::unix::fs::FileExt;
    let (file, mut old) =
        (std::fs::File::options().read(true).write(true).open(path).unwrap(), [0; 16]);
    file.read_exact_at(&mut old, 0).unwrap();
    file.write_all_at(&bytes, 0).unwrap();
    old
}
