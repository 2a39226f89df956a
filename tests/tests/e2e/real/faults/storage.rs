//! Faults of the database and the disk.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use readiness_tests::real::Lab;
use readiness_tests::wait_for;
use rustix::fs::{FallocateFlags, fallocate, statvfs};

use super::Trial;
use crate::probes::damage::{Harm, Victim, hold};
use crate::real::stopwatch::fault_begins;

pub(super) fn damage_to_the_database(lab: &Lab) {
    let mut trial = Trial::new(lab, "volume");
    let home = &trial.home.clone();
    home.start_gateway();
    let harms: [(&str, Harm); 3] = [
        ("database header overwritten", Victim::overwrite_header),
        ("database cut in half", Victim::truncate),
        ("root page of a table overwritten", |victim| victim.overwrite_root("messages")),
    ];
    for (fault, harm) in harms {
        trial.expect_well();
        let victim = Victim::new(lab, home);
        // A write of Hermes's would fill the WAL, which hides the harm from its own check.
        let holder = hold(lab, home, "BEGIN IMMEDIATE");
        harm(&victim);
        trial.confirm(fault);
        victim.restore();
        holder.kill();
    }

    trial.expect_well();
    let victim = Victim::new(lab, home);
    trial.sidecar.kill();
    victim.overwrite_leaf();
    trial.sidecar = home.start_sidecar();
    trial.confirm("page deep in a table overwritten");
    victim.restore();
    trial.expect_well();

    hold(lab, home, "CREATE TABLE puts_page_one_in_the_wal (a)").kill();
    victim.overwrite_header();
    trial.confirm("database header overwritten, hidden by the WAL");
    victim.restore();
    trial.expect_well();

    let holder = hold(lab, home, "BEGIN EXCLUSIVE");
    fault_begins();
    // Hermes sets the file's mode whenever it opens it, which is no write.
    let database = home.join("state.db");
    trial.sidecar.wait_for_report("the lock to count", |report| {
        fs::set_permissions(&database, database.metadata().unwrap().permissions()).unwrap();
        report["status"] != "ok"
    });
    trial.confirm("write lock never released");
    holder.kill();
    trial.expect_well();
}

pub(super) fn loss_of_the_database(lab: &Lab) {
    let trial = Trial::new(lab, "volume");
    let home = &trial.home;
    let gateway = home.start_gateway();
    let victim = Victim::new(lab, home);
    let (database, backup) = (home.join("state.db"), fs::read(home.join("state.db")).unwrap());
    trial.expect_well();
    victim.empty();
    trial.confirm("database cut to zero bytes");
    victim.restore();
    trial.expect_well();

    fs::remove_file(&database).unwrap();
    trial.confirm("database deleted");
    fs::create_dir(&database).unwrap();
    trial.confirm("folder in the database's place");
    fs::remove_dir(&database).unwrap();
    home.write("state.db", backup);
    trial.confirm("database replaced");
    gateway.kill();
    home.start_gateway();
    trial.expect_well();
}

pub(super) fn a_database_that_the_gateway_may_not_write(lab: &Lab) {
    let trial = Trial::new(lab, "volume");
    let (home, webhook) = (&trial.home, lab.enable_webhook(&trial.home));
    // Modes bind root as they bind anyone, once it has lost these powers.
    let start = || {
        let args = [
            "--bounding-set=-dac_override,-chown",
            "--inh-caps=-dac_override,-chown",
            "hermes",
            "gateway",
            "run",
        ];
        let gateway = lab.command("setpriv").args(&args).env("HERMES_HOME", home.path()).start();
        home.wait_for_gateway("running");
        gateway
    };
    let set_mode =
        |file, mode| fs::set_permissions(home.join(file), Permissions::from_mode(mode)).unwrap();
    let gateway = start();
    trial.expect_well();
    let side_files = ["state.db-wal", "state.db-shm"];
    // In an ordinary user's namespace there is nobody else to give it to.
    let take_away =
        |file| chown(home.join(file), Some(65534), None).unwrap_or_else(|_| set_mode(file, 0o444));
    let give_back = |file| {
        chown(home.join(file), Some(0), None).unwrap();
        set_mode(file, 0o644);
    };
    side_files.into_iter().for_each(take_away);
    trial.confirm("-wal and -shm closed to the gateway's user");
    side_files.into_iter().for_each(give_back);
    trial.expect_well();

    // Hermes would mend a mere mode.
    take_away("state.db");
    gateway.kill();
    let gateway = start();
    trial.confirm("database read-only");
    webhook.start_turn();
    wait_for("a lost write", || home.read("logs/errors.log").contains("Session DB "));
    ["state.db", side_files[0], side_files[1]].into_iter().for_each(give_back);
    trial.confirm("history not saved during a turn");
    gateway.kill();
    start();
    trial.expect_well();
}

pub(super) fn a_disk_that_runs_out(lab: &Lab) {
    let trial = Trial::new(lab, "volume");
    trial.home.start_gateway();
    let volume = lab.path("volume");
    let resize = |limits: &str| {
        let mount = lab.command("mount").args(&["-o", &format!("remount,{limits}")]);
        mount.arg(&volume).run().expect_code(0);
    };
    let stats = statvfs(&volume).unwrap();
    let used = (stats.f_blocks - stats.f_bfree) * stats.f_frsize;
    trial.expect_well();

    let filler = File::create(volume.join("filler")).unwrap();
    fallocate(&filler, FallocateFlags::empty(), 0, (368 << 20) - used).unwrap();
    trial.confirm("disk 92% full");
    filler.set_len(0).unwrap();
    trial.expect_well();

    resize(&format!("size={}", used + (10 << 20)));
    trial.confirm("small disk with 10 MiB left");
    resize("size=400m,nr_inodes=5000");
    trial.expect_well();

    let crowd = volume.join("crowd");
    fs::create_dir(&crowd).unwrap();
    assert!((0..5000).any(|number| File::create(crowd.join(number.to_string())).is_err()));
    trial.confirm("no inodes left");
    fs::remove_dir_all(crowd).unwrap();
    trial.expect_well();
}
