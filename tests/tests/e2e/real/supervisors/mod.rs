//! The prober and the real gateway under real supervisors.
//!
//! [`scenarios`] is the one table. Each supervisor has a file with its [`Rig`] and the test that runs the
//! table on it. No config names a supervisor or a command, but for a container: the prober has to find them.

mod account;
mod docker;
mod guest;
mod lookout;
mod pm2;
mod runit;
mod s6;
mod scenarios;
mod site;
mod supervisord;
mod unknown;

use self::lookout::Sighting;

/// A supervisor that has been told to run the gateway, with [`site::Site::overlay`] as its `PYTHONPATH`.
trait Rig {
    /// Stops the gateway with the supervisor's own command.
    fn stop(&self);

    /// Starts the gateway with the supervisor's own command.
    fn start(&self);

    /// As [`Self::start`], for a gateway that will fail.
    fn try_to_start(&self) {
        self.start();
    }

    /// Whether this gateway is one that the supervisor started.
    fn runs(&self, gateway: &Sighting) -> bool;

    /// Whether it has stopped trying to start a gateway that always crashes. `None` if it never will.
    fn has_given_up(&self) -> Option<bool> {
        None
    }
}
