//! The file systems by which a virtual machine shares its host's folders. SQLite's locks and shared memory may not
//! cross them.

use std::path::Path;

/// The name of the file system that `path` is on, if it is one of those.
#[cfg(target_os = "linux")]
pub fn shared_mount(path: &Path) -> Option<&'static str> {
    use std::os::unix::fs::MetadataExt;
    const NINE_P: u32 = 0x0102_1997;
    // virtiofs has the number of every FUSE file system, and Docker Desktop lays a file system of its own over it.
    const IN_DOUBT: [u32; 2] = [0x6573_5546, 0x6a65_6a63];
    match u32::try_from(rustix::fs::statfs(path).ok()?.f_type).ok()? {
        NINE_P => Some("9p"),
        number if IN_DOUBT.contains(&number) => {
            let device = path.metadata().ok()?.dev();
            let device = format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
            let table = std::fs::read("/proc/self/mountinfo").ok()?;
            shared_in(&String::from_utf8_lossy(&table), &device)
        }
        _ => None,
    }
}

/// No other system is the guest of such a share.
#[cfg(not(target_os = "linux"))]
pub fn shared_mount(_: &Path) -> Option<&'static str> {
    None
}

#[cfg(target_os = "linux")]
fn shared_in(mountinfo: &str, device: &str) -> Option<&'static str> {
    let row = mountinfo.lines().find(|row| row.split(' ').nth(2) == Some(device))?;
    match row.split_once(" - ")?.1.split(' ').next()?.trim_start_matches("fuse.") {
        "virtiofs" => Some("virtiofs"),
        "fakeowner" | "grpcfuse" => Some("a folder that Docker Desktop shares"),
        _ => None,
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn virtiofs_is_told_from_other_file_systems_with_its_number() {
        let table = "30 1 0:41 / /a\\040-\\040b rw shared:1 - virtiofs share rw\n\
                     31 1 0:42 /x /opt/data rw - fuse.virtiofs share rw\n\
                     32 1 0:4 / /virtiofs rw - fuse.sshfs virtiofs rw\n";
        let found = ["0:41", "0:42", "0:4", "0:5"].map(|device| shared_in(table, device));
        assert_eq!(found, [Some("virtiofs"), Some("virtiofs"), None, None]);
        assert_eq!(shared_mount(Path::new("/proc/self")), None);
    }
}
