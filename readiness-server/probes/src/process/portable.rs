//! Processes where there is no `/proc`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::path::Path;

use jiff::Timestamp;
use listeners::{Listener, SocketState};
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use super::{Identity, Liveness};

/// Hermes records hundredths of a second, and sysinfo has whole seconds.
pub(super) const START_TOLERANCE: u64 = 200;

/// The process with this pid, else `Gone` or `Unknown`.
pub(super) fn find(pid: u32) -> Result<(Identity, Liveness), Liveness> {
    let mut system = System::new().map_err(|_| Liveness::Unknown)?;
    let wanted = [Pid::from_u32(pid)];
    let only = ProcessesToUpdate::Some(&wanted);
    system.refresh_processes_specifics(only, true, ProcessRefreshKind::nothing().without_tasks());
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
        seconds => {
            Ok((Identity { pid, start_time: seconds.saturating_sub(origin()) * 100 }, liveness))
        }
    }
}

/// The second from which the gateways count a process's start.
fn origin() -> u64 {
    if cfg!(target_os = "linux") { System::boot_time().unwrap_or(0) } else { 0 }
}

/// When a process started.
pub fn started_at(identity: Identity) -> Option<Timestamp> {
    Timestamp::from_second(i64::try_from(identity.start_time / 100 + origin()).ok()?).ok()
}

/// Here root always has its power over file modes.
pub(crate) fn is_bound_by_modes(_pid: u32) -> bool {
    false
}

/// The name of a process's program.
pub fn name_of(pid: u32) -> Option<String> {
    read(pid, |it| it.name().to_string_lossy().into_owned())
}

pub(super) fn parent_of(pid: u32) -> Option<u32> {
    read(pid, Process::parent)?.map(Pid::as_u32)
}

fn read<T>(pid: u32, field: impl FnOnce(&Process) -> T) -> Option<T> {
    let (mut system, wanted) = (System::new().ok()?, [Pid::from_u32(pid)]);
    let only = ProcessesToUpdate::Some(&wanted);
    system.refresh_processes_specifics(only, true, ProcessRefreshKind::nothing().without_tasks());
    system.process(wanted[0]).map(field)
}

/// Whether a TCP port refuses connections on loopback.
pub(crate) fn is_port_closed(_pid: u32, port: u16) -> bool {
    let connected = std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port));
    connected.is_err_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused)
}

/// Another process's open files cannot be listed here.
pub(crate) fn has_lost_file(_pid: u32, _path: &Path) -> bool {
    false
}

/// Whether a connection to `address` would reach the gateway's own process. A socket has no number here.
pub(crate) fn own_listener(
    address: SocketAddr,
    _known: Option<u64>,
    pid: Option<u32>,
    _owner: Option<u32>,
) -> Option<u64> {
    let (pid, all) = (pid?, listeners_at(address.port())?);
    let at =
        |ip: IpAddr| all.iter().filter(move |it| it.socket.ip() == ip).map(|it| it.process.pid);
    let any_address =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    // A listener on every address takes only connections that stay on this machine, and that no other one takes.
    let is_own = match at(address.ip()).next() {
        Some(_) => at(address.ip()).any(|it| it == pid),
        None => at(any_address).any(|it| it == pid) && UdpSocket::bind((address.ip(), 0)).is_ok(),
    };
    is_own.then_some(0)
}

/// The pids that listen on a TCP port, of those that we may see. `None` where the system does not say.
pub fn listeners_on(port: u16) -> Option<Vec<u32>> {
    Some(listeners_at(port)?.iter().map(|it| it.process.pid).collect())
}

fn listeners_at(port: u16) -> Option<Vec<Listener>> {
    let sockets = listeners::get_all().ok()?.into_iter();
    Some(sockets.filter(|it| it.state == SocketState::Listen && it.socket.port() == port).collect())
}

/// The pids below `root`. Here only a list of every process would show them.
pub fn descendants(_root: u32) -> Option<std::collections::BTreeSet<u32>> {
    None
}
