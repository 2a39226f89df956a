//! Whether a command runs the programs of this release. After an install into another folder, it may not.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};

use super::command::{Finished, Launch};
use super::console::one_line;

const RELEASE: &str = env!("CARGO_PKG_VERSION");
const VERSION_LIMIT: Duration = Duration::from_secs(30);

/// Fails if `launch` runs one of our programs from another release. Any other program, such as a wrapper, is not run.
pub(crate) async fn require_same(mut launch: Launch) -> Result<()> {
    let program = PathBuf::from(launch.argv.first().cloned().unwrap_or_default());
    if program.file_stem().is_none_or(|it| it != "prober" && it != "readiness-server") {
        return Ok(());
    }
    launch.argv = vec![program.clone().into(), "--version".into()];
    let said = launch.output(VERSION_LIMIT).await.and_then(Finished::success);
    let found = match said.as_ref().map(|it| it.split_whitespace().last()) {
        Ok(Some(RELEASE)) => return Ok(()),
        Ok(other) => {
            format!("is version {}, and not {RELEASE}", one_line(other.unwrap_or("?"), 40))
        }
        Err(cause) => format!("fails: {cause:#}"),
    };
    bail!("it runs {}, which {found}", program.display())
}
