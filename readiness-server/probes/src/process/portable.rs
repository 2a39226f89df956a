//! Processes where there is no `/proc`.

use std::net::SocketAddr;
use std::path::Path;

use jiff::Timestamp;
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use super::{Identity, Liveness};

/// Hermes records hundredths of a second, and sysinfo has whole seconds.
pub(super) const START_TOLERANCE: u64 = 200;

/// The process with this pid, else `Gone` or `Unknown`.
pub(super) fn find(pid: u32) -> Result<(Identity, Liveness), Liveness> {
    let mut system = System::new().map_err(|_| Liveness::Unknown)?;
    let wanted = [Pid::from_u32(pid)];
    let only = ProcessesToUpdate::Some(&wanted);
    system.refresh_processes_specifics(only, true, ProcessRefreshKind::nothing());
    let process = system.process(wanted[0]).filter(|_| pid != 0).ok_or(Liveness::Gone)?;
    let liveness = match process.status() {
        // Not `Dead`, which on macOS is sysinfo's word for a process that waits for a disk.
        ProcessStatus::Zombie => Liveness::Gone,
        ProcessStatus::Stop => Liveness::Suspended,
        _ => Liveness::Running,
    };
    match process.start_time() {
        // What sysinfo gives for a process that it may not open.
        0 => Err(Liveness::Unknown),
        seconds => Ok((Identity { pid, start_time: seconds * 100 }, liveness)),
    }
}

/// When a process started.
pub fn started_at(identity: Identity) -> Option<Timestamp> {
    Timestamp::from_second(i64::try_from(identity.start_time / 100).ok()?).ok()
}

/// Here root always has its power over file modes.
pub(crate) fn is_bound_by_modes(_pid: u32) -> bool {
    false
}

/// The name of a process's program.
pub(crate) fn name_of(pid: u32) -> Option<String> {
    let (mut system, wanted) = (System::new().ok()?, [Pid::from_u32(pid)]);
    let only = ProcessesToUpdate::Some(&wanted);
    system.refresh_processes_specifics(only, true, ProcessRefreshKind::nothing());
    Some(system.process(wanted[0])?.name().to_string_lossy().into_owned())
}

/// Whether a TCP port refuses connections on loopback.
pub(crate) fn is_port_closed(_pid: u32, port: u16) -> bool {
    let connected = std::net::TcpStream::connect((std::net::Ipv4Addr::LOCALHOST, port));
    connected.is_err_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
}

/// Another process's open files cannot be listed here.
pub(crate) fn has_lost_file(_pid: u32, _path: &Path) -> bool {
    false
}

/// Sockets cannot be listed here. A gateway that we can see shares our network, so an address of this
/// machine on which it says that it listens is its own.
pub(crate) fn own_listener(
    address: SocketAddr,
    _known: Option<u64>,
    pid: Option<u32>,
    _owner: Option<u32>,
) -> Option<u64> {
    (pid.is_some() && std::net::UdpSocket::bind((address.ip(), 0)).is_ok()).then_some(0)
}

/// The pids that listen on a TCP port. Here the system does not say.
pub fn listeners_on(_port: u16) -> Option<Vec<u32>> {
    None
}

/// The pids below `root`. Here only a list of every process would show them.
pub fn descendants(_root: u32) -> Option<std::collections::BTreeSet<u32>> {
    None
}
