//! The release archive, and each thing in it before the program that will read it.

use std::fs;
use std::path::Path;

use readiness_tests::real::isolated;
use readiness_tests::{Sandbox, binary};

use super::{PROGRAMS, does_the_main_job, prepared, unpack_release};
use crate::prober::{Printed, configure, kill_gateway};

#[test]
#[ignore = "needs the release archive: run tests/shipping"]
fn its_programs_do_the_main_job_and_come_with_their_notices() {
    let sandbox = Sandbox::new();
    let verify = r#"cd "$(dirname "$0")" && sha256sum --check "$0.sha256""#;
    let archive = prepared("SHIPPING_ARCHIVE");
    sandbox.command("sh").args(&["-c", verify]).arg(archive).run().expect_code(0);
    let prefix = unpack_release(&sandbox);
    does_the_main_job(&sandbox, &prefix.join("bin"));

    let notices = fs::read(prefix.join("share/doc/readiness/THIRD-PARTY-LICENSES")).unwrap();
    let notices = String::from_utf8_lossy(&notices);
    for name in ["aws-lc-sys", "rusqlite", "tokio"] {
        let notice = notices.split("\n======== ").find(|it| it.starts_with(&format!("{name} v")));
        assert!(notice.is_some_and(|it| it.contains("Copyright")), "{name}: {notice:?}");
    }
}

/// Left to itself, a static glibc asks systemd's module about an unknown user, and crashes in it.
#[test]
#[ignore = "needs the release archive and real root: run tests/shipping"]
fn as_root_the_static_prober_starts_another_users_gateway() {
    for owner in ["nobody", "54321"] {
        let sandbox = Sandbox::new();
        let prober = unpack_release(&sandbox).join("bin/prober");
        configure(&sandbox, "", "");
        sandbox.home().start_gateway();
        kill_gateway(sandbox.home());
        let hand_over = r#"install "$0" ../bin/hermes && chmod 755 .. && chown -R "$1" .hermes"#;
        let shell = sandbox.command("sh").args(&["-c", hand_over]);
        shell.arg(binary("stand-in")).arg(owner).run().expect_code(0);
        sandbox.command(prober).run().expect_code(0).says("back online");
    }
}

#[test]
#[ignore = "needs mandoc, Zsh and fish: run tests/shipping"]
fn the_man_pages_render_and_each_shell_completes() {
    let sandbox = Sandbox::new();
    let share = unpack_release(&sandbox).join("share");
    let output = |program, args: &[&str], file: String| {
        let output = sandbox.command(program).args(args).arg(share.join(file)).run();
        assert_eq!((output.code, output.stderr.as_str()), (0, ""), "{program}: {output:?}");
        output.stdout
    };
    for (program, command, its_flag) in
        [(PROGRAMS[0], "token", "--ttl"), (PROGRAMS[1], "maintain", "--limit")]
    {
        let page = output("mandoc", &["-Werror", "-Tascii"], format!("man/man1/{program}.1"));
        // Bold is a letter, a backspace, and the letter again.
        let page = page.chars().fold(String::new(), |mut plain, c| {
            if c == '\u{8}' {
                plain.pop();
            } else {
                plain.push(c);
            }
            plain
        });
        for expected in [command, its_flag, "--state-dir", "Examples:\n"] {
            assert!(page.contains(expected), "no {expected} in {page}");
        }

        let bash = format!(
            r#"source "$0"; COMP_WORDS=({program} ""); COMP_CWORD=1
            $(complete -p {program} | sed 's/.*-F //') "" {program}; printf '%s\n' "${{COMPREPLY[@]}}""#
        );
        let fish = format!("source $argv[1]; complete --do-complete '{program} '");
        for offered in [
            output("bash", &["-c", &bash], format!("bash-completion/completions/{program}")),
            output("fish", &["-c", &fish], format!("fish/vendor_completions.d/{program}.fish")),
        ] {
            let offers = |word| offered.lines().any(|line| line.split('\t').next() == Some(word));
            assert!(offers(command) && !offers("generate") && !offers("internal"), "{offered}");
        }
        output("zsh", &["-n"], format!("zsh/site-functions/_{program}"));
    }
}

#[test]
#[ignore = "needs systemd-analyze: run tests/shipping"]
fn the_samples_for_systemd_launchd_and_cron_are_sound() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let mount = sandbox.command("mount").arg("--bind").arg(unpack_release(&sandbox));
        mount.arg("/usr/local").run().expect_code(0);
        let samples = Path::new("/usr/local/share/doc/readiness/packaging/samples");
        sandbox.home().start_gateway();

        for program in PROGRAMS {
            let unit = samples.join(format!("systemd/{program}@.service"));
            let verify = sandbox.command("systemd-analyze").args(&["verify", "--man=no"]).arg(unit);
            let verified = verify.run();
            assert_eq!((verified.code, verified.stderr.as_str()), (0, ""));

            // No launchd runs here, so its files are only parsed, and their command lines tried.
            let agent = "import plistlib, subprocess, sys
argv = plistlib.load(open(sys.argv[1], 'rb'))['ProgramArguments']
subprocess.run(argv + ['--help'], check=True)";
            let plist = samples.join(format!("launchd/local.{program}.plist"));
            sandbox.command("python3").args(&["-c", agent]).arg(plist).run().expect_code(0);
        }

        let crontab = fs::read_to_string(samples.join("crontab")).unwrap();
        let line = crontab.lines().find_map(|line| line.strip_prefix("* * * * * ")).unwrap();
        sandbox.command("sh").args(&["-c", line]).under_cron().run().expect_code(0).is_silent();
        assert!(sandbox.state_dir().join("targets").is_dir());
    });
}
