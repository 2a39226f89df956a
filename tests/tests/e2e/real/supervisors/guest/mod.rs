//! Tests that need systemd as process 1. `tests/guest` boots a fresh virtual machine for each, and runs
//! it there as root. They install services and reboot, so they refuse to run anywhere else.

mod docker;
mod logout;
mod reboots;
mod schedules;
mod systemd;
mod units;

use std::fs;

use readiness_tests::Sandbox;

use super::account::Account;
use super::site::Site;

const USER: &str = "agent";
const USER_ID: u32 = 1000;
const CONFIG: &str = "\
model: {default: test-model, provider: custom, base_url: 'http://127.0.0.1:9/v1', api_key: test, context_length: 128000}
security: {tirith_enabled: false, allow_lazy_installs: false}
model_catalog: {enabled: false}
";

/// Whose manager runs the units.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    User,
    /// The prober then runs as root, which may command that manager.
    System,
}

struct Guest(Sandbox);

impl Guest {
    fn enter() -> Self {
        let name = fs::read_to_string("/etc/hostname").unwrap_or_default();
        assert_eq!(name.trim(), "readiness-guest", "run this test with tests/guest");
        Self(Sandbox::new())
    }

    fn root(&self) -> Account<'_> {
        Account::named(&self.0, "root", "/root")
    }

    /// The gateway's home is made the first time, and lasts through a reboot.
    fn site(&self, scope: Scope) -> Site<'_> {
        let owner = Account::named(&self.0, USER, &format!("/home/{USER}"));
        let watcher = if scope == Scope::User { owner.clone() } else { self.root() };
        let site = Site::new(owner, watcher);
        if !site.home().exists() {
            site.owner.write(".hermes/config.yaml", CONFIG);
            site.owner.write(".hermes/.env", "HERMES_DISABLE_LAZY_INSTALLS=1\n");
            site.set_variable("AWS_EC2_METADATA_DISABLED", true);
            site.prepare();
            self.set_linger(scope == Scope::User);
        }
        site
    }

    /// With linger, the user's manager runs whether or not the user is logged in.
    fn set_linger(&self, lingers: bool) {
        let verb = if lingers { "enable-linger" } else { "disable-linger" };
        self.root().command("loginctl").args(&[verb, USER]).run().expect_code(0);
        if lingers {
            let manager = format!("user@{USER_ID}");
            self.root().command("systemctl").args(&["start", &manager]).run().expect_code(0);
        }
    }
}
