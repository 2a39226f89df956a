//! When `prober init` chooses systemd, and which units it takes for its own. Root's units are the machine's, so this
//! runs where their folder is a scratch one. No systemd runs.

use std::fs;
use std::path::Path;

use readiness_tests::real::isolated;
use readiness_tests::{Sandbox, binary};

use crate::prober::{Printed, run};

const FOLDER: &str = "/etc/systemd/system";
const SYSTEMCTL: &str = r#"case "$1 $2 $3" in
'--system daemon-reload ') ;;
'--system show-environment ') exit 0 ;;
'--system enable --now' | '--system disable --now')
  [ ! -e ~/no-bus ] || { echo 'Failed to connect to bus' >&2; exit 1; }
  (shift 3; for unit; do [ -e "/etc/systemd/system/$unit" ] || exit 1; done) || exit 1 ;;
*) exit 64 ;;
esac
echo "$*" >>~/calls"#;

fn units() -> Vec<String> {
    let names = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
#[ignore = "needs a mount namespace: run tests/real-world"]
fn uninstall_removes_the_units_of_this_config_from_this_version_or_the_first() {
    isolated(|| {
        let sandbox = Sandbox::new();
        sandbox.command("mount").args(&["-t", "tmpfs", "tmpfs", FOLDER]).run().expect_code(0);
        sandbox.install_script("systemctl", SYSTEMCTL);
        sandbox.install_script("crontab", "echo 'no crontab for root' >&2; exit 1");
        sandbox.home().start_gateway();
        let (ours, copy) = (
            ["prober.service", "readiness-server-hermes.service"],
            "readiness-server-mine.service",
        );
        let path = |name| Path::new(FOLDER).join(name);

        for is_from_first_version in [false, true] {
            run(&sandbox, &["init", "--systemd", "--install"], 1).says("FAIL  hermes sidecar");
            for unit in ours.map(path).iter().filter(|_| is_from_first_version) {
                let text = fs::read_to_string(unit).unwrap();
                let kept = text.split_inclusive('\n').filter(|it| !it.starts_with("# This is"));
                fs::write(unit, kept.collect::<String>()).unwrap();
            }
            fs::copy(path(ours[1]), path(copy)).unwrap();

            run(&sandbox, &["init", "--uninstall", "--config", "other"], 0)
                .says("nothing installed");
            sandbox.write("no-bus", "");
            run(&sandbox, &["init", "--uninstall"], 3).says("Failed to connect to bus");
            assert_eq!(units().len(), 3);
            fs::remove_file(sandbox.path("no-bus")).unwrap();

            sandbox.write("calls", "");
            run(&sandbox, &["init", "--uninstall"], 0).says("Removed the unit");
            run(&sandbox, &["init", "--uninstall"], 0).says("nothing installed");
            assert_eq!(units(), [copy]);
            assert_eq!(
                fs::read_to_string(sandbox.path("calls")).unwrap(),
                format!("--system disable --now {}\n--system daemon-reload\n", ours.join(" "))
            );
        }
    });
}

#[test]
#[ignore = "needs a mount namespace and real root: run tests/real-world"]
fn the_daemon_is_the_default_where_systemd_outlasts_a_logout() {
    isolated(|| {
        let sandbox = Sandbox::new();
        sandbox.home().start_gateway();
        sandbox.install_script("systemctl", "[ ! -e ~/no-bus ]");
        sandbox.install_script("crontab", "cat ~/crontab");
        sandbox.write("crontab", "");
        let prepare = r#"mount -t tmpfs tmpfs /var/lib/systemd && mkdir -p /var/lib/systemd/linger /run/systemd/system &&
            cp "$0" ../bin/prober && chmod 755 .. "$TMPDIR" && chown -R nobody ."#;
        let shell = sandbox.command("sh").args(&["-c", prepare]).arg(binary("prober"));
        shell.env("TMPDIR", std::env::temp_dir()).run().expect_code(0);
        let init = |flags: &[&str]| {
            let as_user = ["--reuid=nobody", "--regid=nogroup", "--clear-groups", "prober", "init"];
            sandbox.command("setpriv").args(&as_user).args(flags).run().expect_code(0).stdout
        };
        let uses_systemd = || init(&[]).contains("Save these units");
        assert!(!uses_systemd());
        fs::write("/var/lib/systemd/linger/nobody", "").unwrap();
        assert!(uses_systemd());

        let shell = |line: &str| sandbox.command("sh").args(&["-c", line]).run().expect_code(0);
        shell("touch no-bus");
        assert!(!uses_systemd());
        shell(
            "rm no-bus; mkdir -p .config/systemd/user; touch .config/systemd/user/prober.service",
        );
        assert!(!uses_systemd(), "that unit is someone else's");
        shell("rm -r .config/systemd");
        fs::write(sandbox.path("crontab"), init(&["--cron-daemon"])).unwrap();
        assert!(init(&[]).contains("--unless-running"), "a config keeps its scheduler");
    });
}
