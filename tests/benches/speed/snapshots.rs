//! `prober backup`, beside restic, and beside `sqlite3 .backup` followed by a check and `zstd`.
//!
//! A snapshot uses both cores and also checks the database. restic backs up the same home into a local repository. The
//! goals are restic's time for a first snapshot, half of it with nothing changed, and the time of the three commands
//! for databases of 200 MB and 2 GB. A peak is that of the largest process, and its goal is 64 MB.

use std::fs;
use std::time::Instant;

use readiness_tests::real::Lab;
use readiness_tests::{Cmd, Home, binary};

use crate::figures::{Rounds, at_most, section};
use crate::fill;
use crate::usage::kibibytes_as_megabytes;

const BY_HAND: &str = r#"sqlite3 "$1/state.db" '.backup copy.db'
    test "$(sqlite3 copy.db 'PRAGMA integrity_check')" = ok
    zstd -q --rm copy.db"#;

fn seconds(command: Cmd) -> f64 {
    let began = Instant::now();
    command.run().expect_code(0);
    began.elapsed().as_secs_f64()
}

/// The prober's commands on one home, and the most memory that any has taken.
struct Ours<'a> {
    lab: &'a Lab,
    home: &'a Home,
    peak: f64,
}

impl Ours<'_> {
    fn seconds(&mut self, arguments: &[&str]) -> f64 {
        let timed = self.lab.command("/usr/bin/time").args(&["--format", "%M", "--output", "peak"]);
        let seconds = seconds(
            timed.arg(binary("prober")).args(arguments).arg("--home").arg(self.home.path()),
        );
        self.peak = self
            .peak
            .max(kibibytes_as_megabytes(&fs::read_to_string(self.lab.path("peak")).unwrap()));
        seconds
    }

    /// A first snapshot, and then one with nothing changed.
    fn two(&mut self) -> [f64; 2] {
        let _ = fs::remove_dir_all(self.lab.path(".local/share/readiness"));
        [(); 2].map(|()| self.seconds(&["backup"]))
    }

    fn stored_megabytes(&self) -> f64 {
        let listing = self.lab.prober(&["backups", "--json", "--home"]).arg(self.home.path()).run();
        listing.json()["targets"][0]["stored_bytes"].as_f64().unwrap() / 1e6
    }
}

#[test]
#[ignore = "run tests/bench"]
fn beside_restic() {
    section("snapshots beside restic: 5,000 files and a database of 100 MB", |lab| {
        let home = fill::used_home(lab, "usual");
        fill::conversations(&home, 100);
        fill::files(&home, 5000);
        home.start_gateway();
        let restic = |command: &str| {
            let restic = lab.command("restic").env("RESTIC_PASSWORD", "made up");
            restic.args(&["--quiet", "--repo", "repository", command])
        };
        let mut ours = Ours { lab, home: &home, peak: 0.0 };
        let [mut own, mut peer] = <[[Rounds; 2]; 2]>::default();
        for _ in 0..7 {
            let _ = fs::remove_dir_all(lab.path("repository"));
            restic("init").run().expect_code(0);
            peer.iter_mut().for_each(|it| it.push(seconds(restic("backup").arg(home.path()))));
            own.iter_mut().zip(ours.two()).for_each(|(rounds, it)| rounds.push(it));
        }
        for (index, (what, goal)) in [("first", 1.0), ("unchanged", 0.5)].into_iter().enumerate() {
            println!("{what:<12}prober {:<24.2}restic {:.2}", own[index], peer[index]);
            at_most("time over restic's", own[index].over(&peer[index]).median(), goal);
        }
        at_most("peak MB", ours.peak, 64.0);
    });
}

#[test]
#[ignore = "run tests/bench"]
fn many() {
    section("50 snapshots of 49,000 files", |lab| {
        let home = fill::used_home(lab, "full");
        fill::files(&home, 49_000);
        let mut ours = Ours { lab, home: &home, peak: 0.0 };
        let mut one = |number: u32| {
            home.write(&format!("skills/skill-{number}/SKILL.md"), "Changed.");
            ours.seconds(&["backup"])
        };
        let each: Rounds = (0..50).map(&mut one).collect();
        println!("each, s: {each:.2}; stored MB: {:.0}", ours.stored_megabytes());
        at_most("peak MB of a snapshot", std::mem::take(&mut ours.peak), 64.0);
        for command in [&["backups"][..], &["backups", "diff"], &["restore", "--all", "--dry-run"]]
        {
            ours.seconds(command);
        }
        at_most("peak MB of a list, a diff and the plan of a restore", ours.peak, 64.0);
    });
}

#[test]
#[ignore = "run tests/bench"]
fn large() {
    section("snapshots of a large database", |lab| {
        println!(
            "{:<8}{:<24}{:<24}{:<24}{:<10}stored MB",
            "MB", "by hand, s", "first, s", "unchanged, s", "peak MB"
        );
        let seconds_per_megabyte = [(200, 5), (2000, 3)].map(|(megabytes, rounds)| {
            let home = fill::used_home(lab, &format!("large-{megabytes}"));
            fill::conversations(&home, megabytes);
            home.start_gateway();
            let mut ours = Ours { lab, home: &home, peak: 0.0 };
            let [mut by_hand, mut first, mut unchanged] = <[Rounds; 3]>::default();
            for _ in 0..rounds {
                by_hand.push(seconds(
                    lab.command("sh").args(&["-ec", BY_HAND, "sh"]).arg(home.path()),
                ));
                fs::remove_file(lab.path("copy.db.zst")).unwrap();
                [&mut first, &mut unchanged]
                    .into_iter()
                    .zip(ours.two())
                    .for_each(|(rounds, it)| rounds.push(it));
            }
            let (peak, stored) = (ours.peak, ours.stored_megabytes());
            println!(
                "{megabytes:<8}{by_hand:<24.1}{first:<24.1}{unchanged:<24.1}{peak:<10.1}{stored:.0}"
            );
            at_most("time over that by hand", first.over(&by_hand).median(), 1.0);
            at_most("peak MB", peak, 64.0);
            home.gateway().unwrap().kill();
            fs::remove_dir_all(home.path()).unwrap();
            first.median() / megabytes as f64
        });
        at_most(
            "time for each MB, at 2 GB over 200 MB",
            seconds_per_megabyte[1] / seconds_per_megabyte[0],
            1.2,
        );
    });
}
