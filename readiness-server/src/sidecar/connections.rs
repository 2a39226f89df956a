//! Accepts connections, and bounds their number and how long each may go without a request.
//!
//! A request costs one clock read here and no timer: connections are swept instead. Replies never
//! wait on anything, so a connection without a recent request is idle, trickling or not reading.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{self, AbortHandle, JoinError, JoinSet};
use tokio::time::MissedTickBehavior;

use crate::Routes;

/// The request line and all headers together.
const MAX_HEAD_BYTES: usize = 16 * 1024;
const BACKLOG: u32 = 4096;
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
const ACCEPT_RETRY: Duration = Duration::from_millis(20);
const DRAIN_LIMIT: Duration = Duration::from_secs(1);
/// Descriptors that clients can never take from the probes.
const RESERVED_DESCRIPTORS: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) max_connections: usize,
    pub(super) idle_timeout: Duration,
}

pub(super) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this option would let a second sidecar take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until `enough` resolves, and then gives the open connections a moment to end. Dropping the future
/// closes them at once.
pub(super) async fn serve(
    listener: &TcpListener,
    routes: Routes,
    limits: Limits,
    enough: impl Future<Output = ()>,
) {
    let mut enough = std::pin::pin!(enough);
    let cap = below_descriptor_limit(limits.max_connections, super::os::descriptor_limit());
    let mut open = Open {
        routes,
        epoch: Instant::now(),
        tasks: JoinSet::new(),
        by_id: HashMap::new(),
        by_age: BTreeSet::new(),
    };
    let mut sweep = tokio::time::interval(SWEEP_INTERVAL);
    sweep.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut failing = false;
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    failing = false;
                    if open.by_id.len() >= cap {
                        open.evict_oldest().await;
                    }
                    open.spawn(stream);
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if !std::mem::replace(&mut failing, true) {
                        tracing::warn!("cannot accept a connection: {error}");
                    }
                    open.evict_oldest().await;
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            },
            Some(ended) = open.tasks.join_next_with_id() => open.forget(ended),
            _ = sweep.tick(), if !open.by_id.is_empty() => open.close_idle(limits.idle_timeout),
            () = &mut enough => break,
        }
    }
    let _ = tokio::time::timeout(DRAIN_LIMIT, open.tasks.join_all()).await;
}

fn below_descriptor_limit(wanted: usize, limit: Option<usize>) -> usize {
    let room = limit.map(|limit| limit - RESERVED_DESCRIPTORS.min(limit / 2));
    wanted.min(room.unwrap_or(wanted)).max(1)
}

struct Open {
    routes: Routes,
    epoch: Instant,
    tasks: JoinSet<()>,
    by_id: HashMap<task::Id, Connection>,
    /// By `filed_micros`. Requests don't update it: `oldest` does, as far as it needs to.
    by_age: BTreeSet<(u64, task::Id)>,
}

struct Connection {
    task: AbortHandle,
    /// When it was accepted or last completed a request's headers, from `Open::epoch`.
    active_micros: Arc<AtomicU64>,
    filed_micros: u64,
}

impl Open {
    fn spawn(&mut self, stream: TcpStream) {
        let (routes, epoch) = (self.routes.clone(), self.epoch);
        let filed_micros = micros(epoch.elapsed());
        let active_micros = Arc::new(AtomicU64::new(filed_micros));
        let active = Arc::clone(&active_micros);
        let service = service_fn(move |request: Request<Incoming>| {
            active.store(micros(epoch.elapsed()), Ordering::Relaxed);
            routes.respond(request.map(drop))
        });
        let task = self.tasks.spawn(async move {
            // A client that says nothing is given no buffers.
            if stream.readable().await.is_err() || stream.set_nodelay(true).is_err() {
                return;
            }
            // An error here is the client's, and hyper has already answered it.
            let _ = http1::Builder::new()
                .header_read_timeout(None)
                .max_header_size(MAX_HEAD_BYTES)
                .max_buf_size(2 * MAX_HEAD_BYTES)
                .half_close(true)
                .writev(false)
                .serve_connection(TokioIo::new(stream), service)
                .await;
        });
        self.by_age.insert((filed_micros, task.id()));
        self.by_id.insert(task.id(), Connection { task, active_micros, filed_micros });
    }

    fn forget(&mut self, ended: Result<(task::Id, ()), JoinError>) {
        let id = ended.map_or_else(|error| error.id(), |(id, ())| id);
        if let Some(connection) = self.by_id.remove(&id) {
            self.by_age.remove(&(connection.filed_micros, id));
        }
    }

    fn oldest(&mut self) -> Option<AbortHandle> {
        loop {
            let (filed_micros, id) = *self.by_age.first()?;
            let connection = self.by_id.get_mut(&id)?;
            connection.filed_micros = connection.active_micros.load(Ordering::Relaxed);
            if connection.filed_micros == filed_micros {
                return Some(connection.task.clone());
            }
            self.by_age.pop_first();
            self.by_age.insert((connection.filed_micros, id));
        }
    }

    /// Returns once a descriptor is really free, so that a burst can't outrun the cap.
    async fn evict_oldest(&mut self) {
        if let Some(ended) = self.tasks.try_join_next_with_id() {
            return self.forget(ended);
        }
        if let Some(oldest) = self.oldest() {
            oldest.abort();
        }
        if let Some(ended) = self.tasks.join_next_with_id().await {
            self.forget(ended);
        }
    }

    fn close_idle(&self, timeout: Duration) {
        let cutoff = micros(self.epoch.elapsed().saturating_sub(timeout));
        for connection in self.by_id.values() {
            if connection.active_micros.load(Ordering::Relaxed) < cutoff {
                connection.task.abort();
            }
        }
    }
}

fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::below_descriptor_limit;

    #[test]
    fn the_cap_leaves_descriptors_for_the_probes() {
        for (limit, cap) in [(None, 1024), (Some(65_536), 1024), (Some(1024), 960), (Some(64), 32)]
        {
            assert_eq!(below_descriptor_limit(1024, limit), cap);
        }
    }
}
