//! The spare folder, which takes what a state folder cannot, as when its disk is the one that is full.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// The spare folder of the state folder at this absolute path.
pub fn folder_for(state_dir: &Path) -> PathBuf {
    let digest = Sha256::digest(state_dir.as_os_str().as_encoded_bytes());
    let name: String = digest[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    // Fixed places, since cron and a shell may disagree about TMPDIR.
    let memory =
        ["/dev/shm", "/tmp"].into_iter().map(PathBuf::from).find(|dir| cfg!(unix) && dir.is_dir());
    memory.unwrap_or_else(std::env::temp_dir).join(format!("readiness-{name}"))
}

/// The spare folder lies where anyone may write, so it counts only if it is ours alone.
pub fn is_private(folder: &Path) -> bool {
    let Ok(metadata) = folder.symlink_metadata() else { return false };
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o077 != 0 {
            return false;
        }
    }
    metadata.is_dir()
}
