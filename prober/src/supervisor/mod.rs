//! Supervisors: whether one is in charge, whether it was told to stop, and how to act through it.
//!
//! Each is one file, and one line of [`SUPERVISORS`].

mod ancestors;
mod definition;
mod docker;
mod launchd;
mod lineage;
mod placement;
mod pm2;
mod query;
mod runit;
mod s6;
mod service;
mod supervisord;
mod systemd;

use self::definition::Supervisor;
pub(crate) use self::definition::{Absence, Clues, Ending, Scope, Supervised};
pub(crate) use self::docker::Container;
pub(crate) use self::placement::{Living, Placement};
pub(crate) use self::service::{Service, Supervision};
pub(crate) use self::systemd::{linger_is_off, needs_linger, needs_root};

const SUPERVISORS: &[Supervisor] = &[
    systemd::SYSTEM,
    systemd::USER,
    launchd::LAUNCHD,
    s6::S6,
    runit::RUNIT,
    supervisord::SUPERVISORD,
    pm2::PM2,
    docker::DOCKER,
];
