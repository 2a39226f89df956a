//! Processes as `/proc` shows them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use rustix::time::{ClockId, clock_gettime};

use super::{Identity, Liveness};

pub(super) const START_TOLERANCE: u64 = 0;
const IPV4_SOCKETS: &str = "/proc/net/tcp";
const IPV6_SOCKETS: &str = "/proc/net/tcp6";

/// The process with this pid, else `Gone` or `Unknown`.
pub(super) fn find(pid: u32) -> Result<(Identity, Liveness), Liveness> {
    let valid_pid = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(Liveness::Gone)?;
    match read_stat(pid) {
        Ok(stat) => match parse_stat(&stat) {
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

fn read_stat(pid: u32) -> io::Result<String> {
    let mut stat = [0; 2048];
    let length = File::open(format!("/proc/{pid}/stat"))?.read(&mut stat)?;
    Ok(String::from_utf8_lossy(&stat[..length]).into())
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

/// When a process started, by the wall clock as it is now.
pub fn started_at(identity: Identity) -> Option<Timestamp> {
    let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
    // USER_HZ, which is 100 on every architecture that Rust builds for.
    let after_boot = Duration::from_millis(identity.start_time.checked_mul(10)?);
    Timestamp::now().checked_sub(uptime.checked_sub(after_boot)?).ok()
}

/// Whether a process is known to lack root's power over file modes, as in a container that drops it.
pub(crate) fn is_bound_by_modes(pid: u32) -> bool {
    const CAP_DAC_OVERRIDE: u64 = 1 << 1;
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let powers = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    powers.is_some_and(|powers| powers & CAP_DAC_OVERRIDE == 0)
}

/// The name that a process has given itself, cut to 15 bytes.
pub fn name_of(pid: u32) -> Option<String> {
    Some(std::fs::read_to_string(format!("/proc/{pid}/comm")).ok()?.trim_end().into())
}

pub(super) fn parent_of(pid: u32) -> Option<u32> {
    let stat = read_stat(pid).ok()?;
    stat.rsplit_once(')')?.1.split_ascii_whitespace().nth(1)?.parse().ok().filter(|it| *it != 0)
}

/// Whether nothing listens on a TCP port, at any address of the network that this process is in.
pub(crate) fn is_port_closed(pid: u32, port: u16) -> bool {
    let [ipv4, ipv6] = ["tcp", "tcp6"].map(|table| format!("/proc/{pid}/net/{table}"));
    File::open(&ipv4).is_ok() && listeners_at(&[&ipv4, &ipv6], port).is_empty()
}

/// What a process has open, if we may see it.
fn open_files(pid: u32) -> Option<impl Iterator<Item = PathBuf>> {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).ok()?;
    let mut targets = descriptors.filter_map(|it| it.ok()?.path().read_link().ok()).peekable();
    targets.peek().is_some().then_some(targets)
}

/// Whether a process still has open a file that was once at `path` and has been deleted.
pub(crate) fn has_lost_file(pid: u32, path: &Path) -> bool {
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    let (Some(folder), Some(name)) = (folder, path.file_name()) else { return false };
    let mut lost = folder.join(name).into_os_string();
    lost.push(" (deleted)");
    open_files(pid).is_some_and(|mut files| files.any(|file| file == lost))
}

/// The socket that a connection to `address` would reach, if it is the gateway's: by its open sockets where
/// `pid` is given and they can be seen, else by the listener's owner.
///
/// The kernel takes milliseconds to list its sockets, so pass the last answer for this address as `known`.
pub(crate) fn own_listener(
    address: SocketAddr,
    known: Option<u64>,
    pid: Option<u32>,
    owner: Option<u32>,
) -> Option<u64> {
    let holds = |inode: u64| {
        let socket = PathBuf::from(format!("socket:[{inode}]"));
        pid.and_then(open_files).map(|mut files| files.any(|file| file == socket))
    };
    known.filter(|&inode| holds(inode) == Some(true)).or_else(|| {
        let listener = listener_at(address)?;
        let has_owner = || owner == Some(listener.owner) && !pid.is_some_and(is_exiting);
        holds(listener.inode).unwrap_or_else(has_owner).then_some(listener.inode)
    })
}

fn listener_at(address: SocketAddr) -> Option<Listener> {
    let table = if address.is_ipv4() { IPV4_SOCKETS } else { IPV6_SOCKETS };
    // A listener on every address takes only connections that stay on this machine.
    let is_local = || std::net::UdpSocket::bind((address.ip(), 0)).is_ok();
    listeners_at(&[table], address.port())
        .into_iter()
        .filter(|it| {
            it.address.ip() == address.ip() || it.address.ip().is_unspecified() && is_local()
        })
        .min_by_key(|it| it.address.ip().is_unspecified())
}

/// A process on its way out shows no files either. It has lost its command line by then.
fn is_exiting(pid: u32) -> bool {
    std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty()
}

/// The pids that listen on a TCP port, of those that we may see. `None` where the system does not say.
pub fn listeners_on(port: u16) -> Option<Vec<u32>> {
    let socket = |listener: &Listener| PathBuf::from(format!("socket:[{}]", listener.inode));
    let sockets: Vec<_> =
        listeners_at(&[IPV4_SOCKETS, IPV6_SOCKETS], port).iter().map(socket).collect();
    let folders = std::fs::read_dir("/proc").ok()?.take_while(|_| !sockets.is_empty());
    let pids = folders.filter_map(|folder| folder.ok()?.file_name().to_str()?.parse().ok());
    let listens =
        |pid: &u32| open_files(*pid).into_iter().flatten().any(|it| sockets.contains(&it));
    Some(pids.filter(listens).collect())
}

fn listeners_at(tables: &[&str], port: u16) -> Vec<Listener> {
    tables
        .iter()
        .filter_map(|table| File::open(table).ok())
        // After the heading come all the listeners, and only then the many connections.
        .flat_map(|table| {
            BufReader::new(table).lines().skip(1).map_while(|row| listener(&row.ok()?))
        })
        .filter(|it| it.address.port() == port)
        .collect()
}

#[derive(Debug, PartialEq)]
struct Listener {
    address: SocketAddr,
    owner: u32,
    inode: u64,
}

fn listener(row: &str) -> Option<Listener> {
    let columns: Vec<&str> = row.split_ascii_whitespace().collect();
    let [_, local, _, "0A", _, _, _, owner, _, inode, ..] = columns[..] else { return None };
    let (ip, port) = local.split_once(':')?;
    let word = |at: usize| u32::from_str_radix(ip.get(at..at + 8)?, 16).ok().map(u32::to_ne_bytes);
    let ip = match ip.len() {
        8 => IpAddr::from(word(0)?),
        _ => <[u8; 16]>::try_from([word(0)?, word(8)?, word(16)?, word(24)?].concat()).ok()?.into(),
    };
    let address = SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?);
    Some(Listener { address, owner: owner.parse().ok()?, inode: inode.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_listener_is_known_by_its_process_or_else_by_its_owner() {
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        let me = rustix::process::geteuid().as_raw();
        let pid = Some(std::process::id());
        let found = own_listener(address, None, pid, None);
        assert!(found.is_some());
        assert_eq!(own_listener(address, None, None, Some(me)), found);
        assert_eq!(own_listener(address, None, None, Some(me + 1)), None);
        assert_eq!(
            own_listener(address, found, Some(u32::MAX), Some(me)),
            None,
            "it has just gone"
        );
        drop(socket);
        crate::testing::eventually(|| own_listener(address, found, pid, None).is_none());
    }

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
