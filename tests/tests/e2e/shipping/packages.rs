//! The wheel and the .deb: installed, set up and upgraded by a user who has no root, no compiler and no network.

use std::fs;
use std::path::Path;
use std::process::Command;

use readiness_tests::real::isolated;
use readiness_tests::{Cmd, Output, Sandbox, binary, wait_for};

use super::{PROGRAMS, in_repository, prepared, stdout_of};
use crate::pages::services::{Kind, Service};
use crate::prober::{Printed, journal, kill_gateway};

/// What the programs of the next version end with.
const MARK: &str = "the next version";

/// Arguments: the archive, the installers, the stand-in. It leaves the packages in `../now`, the next version
/// unpacked in `../next`, and on `PATH` only what is named here.
const PREPARE: &str = r#"set -e; cd ..; mkdir now next; cp -R "$1" installers
    name=$(basename "$0" .tar.gz); target=${name#readiness-*-}; version=${name%-"$target"}; version=${version#*-}
    for file in "${0%/*}"/readiness-"$version"-*linux*_"${target%%-*}".whl "${0%/*}/readiness_${version}_$(dpkg --print-architecture).deb"; do
        (cd "${0%/*}" && sha256sum --check "$file.sha256"); cp "$file" now/
    done
    tar -xzf "$0" -C next; mv next/* "next/readiness-99.0.0-$target"
    for program in next/*/bin/*; do printf %s "$MARK" >>"$program"; done
    rm bin/hermes; cp "$2" bin/hermes
    ln -s /bin/sh /usr/bin/cat /usr/bin/python3 "$PWD/installers/bin/uv" bin/
    chmod 755 . ..; chown -R nobody: user"#;

struct Machine {
    sandbox: Sandbox,
}

impl Machine {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let prepare = sandbox.command("sh").args(&["-c", PREPARE]).env("MARK", MARK);
        let prepare =
            prepare.arg(prepared("SHIPPING_ARCHIVE")).arg(prepared("SHIPPING_INSTALLERS"));
        prepare.arg(binary("stand-in")).run().expect_code(0);
        let next = fs::read_dir(sandbox.path("../next")).unwrap().next().unwrap().unwrap().path();
        stdout_of(Command::new(in_repository("docker/package")).arg(next));
        sandbox.install_script("pipx", r#"PYTHONPATH=~/../installers exec python3 -m pipx "$@""#);
        sandbox.install_script(
            "crontab",
            r#"case $1 in -l) cat ~/crontab ;; -) cat >~/crontab ;; esac"#,
        );
        Self { sandbox }
    }

    fn as_user(&self, line: &str) -> Cmd {
        let folders = [
            self.sandbox.path(".local/bin"),
            self.sandbox.path("../root/usr/bin"),
            self.sandbox.bin(),
        ];
        let identity = ["--reuid=nobody", "--regid=nogroup", "--clear-groups"];
        let command =
            self.sandbox.command("/usr/bin/setpriv").args(&identity).args(&["sh", "-c", line]);
        command.env("PATH", std::env::join_paths(folders).unwrap()).env("PIP_NO_INDEX", "1")
    }

    #[track_caller]
    fn run(&self, line: &str) -> Output {
        self.as_user(line).run().expect_code(0)
    }

    /// The crontab's line, as cron runs it.
    fn as_cron(&self) -> Cmd {
        let crontab = fs::read_to_string(self.sandbox.path("crontab")).unwrap();
        let line = crontab.lines().find_map(|line| line.strip_prefix("* * * * * ")).unwrap();
        self.as_user(&format!("exec {line}")).under_cron()
    }

    /// `install` is given the folder that has the package.
    fn installs_recovers_and_upgrades(&self, install: impl Fn(&str)) {
        let (sandbox, home, hook) =
            (&self.sandbox, self.sandbox.home(), Service::start(Kind::Webhook));
        self.run("! command -v cc && ! command -v cargo && ! command -v prober");
        install("../now");
        let [server, prober] = PROGRAMS.map(|it| self.run(&format!("command -v {it}")).stdout);
        let [server, prober] = [&server, &prober].map(|it| Path::new(it.trim()));
        self.as_user("exec hermes gateway run").start();
        home.wait_for_gateway("running");
        self.run("prober init --install").says("it answers, and takes the token").says("0 failed");
        let config = ".config/readiness/prober.toml";
        let brisk =
            "check_interval_seconds = 0.2\nstable_after_seconds = 0\nrestart_cooldown_seconds = 0";
        let text = fs::read_to_string(sandbox.path(config)).unwrap();
        let text =
            text.replace("# [thresholds]", &format!("[thresholds]\n{brisk}")) + &hook.table();
        fs::write(sandbox.path(config), text).unwrap();

        kill_gateway(home);
        self.as_cron().run().expect_code(0).says("back online");
        self.run("prober init --cron-daemon --install");
        hook.got(&["back online", "test page"]);
        let daemon = self.as_cron().start();
        let starts = || journal(sandbox).matches("the daemon is watching").count();
        wait_for("the daemon", || starts() == 1);
        let [sidecar] = sandbox.started_sidecars()[..] else { panic!("not one sidecar") };
        assert!(sidecar.runs(server) && daemon.process().runs(prober));

        install("../next");
        assert!([server, prober].iter().all(|it| fs::read(it).unwrap().ends_with(MARK.as_bytes())));
        let took =
            wait_for("both to move", || sidecar.runs(server) && daemon.process().runs(prober));
        println!("measured: the daemon and the sidecar moved {took:.1?} after the upgrade");
        wait_for("the new daemon", || starts() == 2);
        self.as_cron().run().expect_code(0).is_silent();
        self.run("prober doctor").says("it answers, and takes the token");
        hook.got(&[]);

        kill_gateway(home);
        hook.wait_for("back online");
        hook.got(&["back online"]);
        assert!(!journal(sandbox).contains("cannot take over") && starts() == 2);
        self.run("prober init --uninstall").says("Removed the daemon").says("Ended the sidecar");
    }
}

#[test]
#[ignore = "needs the packages, uv and real root: run tests/shipping"]
fn the_wheel_with_uv() {
    isolated(|| {
        let machine = Machine::new();
        machine.installs_recovers_and_upgrades(|folder| {
            machine.run(&format!("uv tool install --force {folder}/*.whl"));
        });
    });
}

#[test]
#[ignore = "needs the packages, pipx and real root: run tests/shipping"]
fn the_wheel_with_pipx() {
    isolated(|| {
        let machine = Machine::new();
        // pipx would hand the work to it.
        fs::remove_file(machine.sandbox.bin().join("uv")).unwrap();
        machine.installs_recovers_and_upgrades(|folder| {
            machine.run(&format!("pipx install --force {folder}/*.whl"));
        });
        assert!(machine.sandbox.path(".local/share/man/man1/prober.1").exists());
    });
}

/// Root installs it, into a folder that stands for `/`.
#[test]
#[ignore = "needs the packages and real root: run tests/shipping"]
fn the_deb() {
    isolated(|| {
        let machine = Machine::new();
        let dpkg = |arguments: &str| {
            let line = format!(
                "mkdir -p ../root/var/lib/dpkg && PATH=$PATH:/usr/sbin dpkg --root=../root --log=/dev/null {arguments}"
            );
            machine.sandbox.command("sh").args(&["-c", &line]).run().expect_code(0)
        };
        machine.installs_recovers_and_upgrades(|folder| drop(dpkg(&format!("-i {folder}/*.deb"))));
        let files = dpkg("--listfiles readiness");
        for program in PROGRAMS {
            files
                .says(&format!("/usr/share/man/man1/{program}.1.gz\n"))
                .says(&format!("/usr/share/bash-completion/completions/{program}\n"))
                .says(&format!("/usr/share/zsh/vendor-completions/_{program}\n"))
                .says(&format!("/usr/share/fish/vendor_completions.d/{program}.fish\n"));
        }
        dpkg("--verify readiness").is_silent();
        dpkg("--purge readiness");
        assert!(!machine.sandbox.path("../root/usr/bin/prober").exists());
    });
}
