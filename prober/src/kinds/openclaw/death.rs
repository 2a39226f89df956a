//! What a gateway that has ended left in its home, and the note that makes a stop deliberate.

use std::io::Write;

use jiff::Timestamp;
use readiness_probes::Home;
use readiness_probes::openclaw::{Boot, COMMAND_LOG, History, Outcome};
use serde_json::Value;

use crate::gateway::LastAlive;
use crate::gateway::home::{modified, read_json};
use crate::sys::fs::make_private_dir;
use crate::sys::traceback;
use crate::target::{Dead, Evidence};

/// OpenClaw leaves a bundle here when it exits for a fault of its own.
const BUNDLES: &str = "logs/stability";

pub(super) fn read(home: &Home, dead: &Dead, last: Option<LastAlive>) -> Evidence {
    let (process, history) = (last.and_then(|last| last.process), History::of(home));
    let Some(boot) = history.boot_named(home, &dead.instance) else {
        return Evidence { process, ..Evidence::default() };
    };
    let (outcome, bundle) = (boot.end.map(|(_, outcome)| outcome), last_words(home, boot));
    let exception = bundle.as_ref().and_then(|bundle| bundle["error"]["name"].as_str());
    Evidence {
        process,
        signal: (outcome == Some(Outcome::Terminated)).then(|| "SIGTERM".into()),
        code: matches!(outcome, Some(Outcome::Terminated | Outcome::Dismissed)).then_some(0),
        orderly: matches!(outcome, Some(Outcome::Dismissed | Outcome::Restarted)),
        unrecorded: outcome.is_none() && bundle.is_none(),
        exception: exception.filter(|name| traceback::is_type_name(name)).map(Into::into),
        ..Evidence::default()
    }
}

/// The bundle of an error that this start did not catch.
fn last_words(home: &Home, boot: &Boot) -> Option<Value> {
    let files = std::fs::read_dir(home.join(BUNDLES)).ok()?.flatten().take(1000);
    let names = files.filter_map(|file| file.file_name().into_string().ok());
    let own = format!("-{}-un", boot.pid);
    let name = format!("{BUNDLES}/{}", names.filter(|name| name.contains(&own)).max()?);
    let written = Timestamp::try_from(modified(home, &name)?).ok()?;
    (written >= boot.began).then(|| read_json(home, &name))
}

/// Adds the line that `openclaw gateway stop` would. That command refuses a home that is no profile.
pub(super) fn announce_stop(home: &Home) {
    let log = home.join(COMMAND_LOG);
    let at = Timestamp::now().strftime("%FT%T%.3fZ");
    let line =
        format!("[{at}] openclaw gateway lifecycle source=prober action=stop mode=sigterm\n");
    // On a full disk the stop goes ahead unannounced, and the prober's own record has to do.
    let _ = make_private_dir(&home.join("logs"))
        .and_then(|()| std::fs::File::options().append(true).create(true).open(log))
        .and_then(|mut log| log.write_all(line.as_bytes()));
}
