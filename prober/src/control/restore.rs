//! An operator's requests to bring something back, and what they are told of it.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use tracing::warn;

use super::TargetControl;
use crate::backup::{Place, Request, Scope, Staged, Status, Summary};
use crate::engine::{age_of, plan_restore, restore};
use crate::settings::absolute;

pub(crate) struct Restored {
    pub text: String,
    /// Nothing that should have come back was left out.
    pub is_whole: bool,
}

impl TargetControl<'_> {
    /// Brings back the last good config, or the one in the backup `from`.
    pub(crate) async fn restore_config(&self, from: Option<&str>) -> Result<String> {
        let home = self.home()?;
        let which = from.map_or("the last good config".into(), |id| format!("the config of {id}"));
        self.snapshot_before_restore().await;
        let restored = home.restore_config(self.cx(), from).await?;
        let kept = match restored.keeps_newer_env {
            true => ". The newer secrets in its .env are kept",
            false => "",
        };
        let Some(saved) = restored.saved else {
            return Ok(match from {
                Some(_) => format!("{}: it has {which} already", self.target.name),
                None => {
                    format!("{}: its config is the last good one already{kept}", self.target.name)
                }
            });
        };
        if let Err(cause) = Status::update(self.cx(), |it| it.restored_at = Some(Timestamp::now()))
        {
            warn!(subject = self.target.name, "{cause:#}");
        }
        let back = match (restored.has_config, restored.has_env) {
            (true, true) => format!("{which} is back with its .env"),
            (true, false) => format!("{which} is back"),
            (false, _) => format!("the .env of {which} is back"),
        };
        self.done(&format!(
            "{back}, and what was replaced is in {}. A gateway that is down is started as soon as \
             the cooldown and the budget allow; one that is running needs a restart to load it{kept}",
            saved.display()
        ))
    }

    /// Says what [`Self::restore_snapshot`] would do.
    pub(crate) async fn plan_restore(&self, scope: Scope, from: Option<&str>) -> Result<Restored> {
        let request = self.restore_request(scope, from).await?;
        let planned = plan_restore(self.context, self.target, request).await;
        let (staged, name) = (planned.context("nothing would be restored")?, &self.target.name);
        if staged.files.count == 0 {
            return Ok(self.needless(&staged, from));
        }
        let mut steps = vec![
            format!("{name}: would restore {}. {}", origin(&staged), reach(&staged)),
            format!("unpack {}", staged.files),
        ];
        steps.extend(
            (staged.lost.count > 0).then(|| format!("lose the later changes to {}", staged.lost)),
        );
        steps.push(match staged.needs_stop {
            true => format!("stop {name}, and refuse if another process then has a database open"),
            false => format!("leave {name} running"),
        });
        steps.push("move the present files to a new folder before-restore-TIME, and put those in their place".into());
        steps.extend(
            staged.needs_stop.then(|| format!("start {name}, and wait until it is healthy")),
        );
        Ok(with_exceptions(steps.join("\n  would "), &staged))
    }

    /// Puts files of the snapshots in place. If it stops the target, it leaves a request to start it. `warn` is
    /// told what will be lost, before anything is.
    pub(crate) async fn restore_snapshot(
        &self,
        scope: Scope,
        from: Option<&str>,
        warn: &mut (dyn FnMut(String) + Send),
    ) -> Result<Restored> {
        let (request, name) = (self.restore_request(scope, from).await?, &self.target.name);
        self.done("asked for a restore")?;
        let mut announce = |staged: &Staged| {
            if staged.lost.count > 0 {
                warn(format!(
                    "{name}: going back in time. The later changes to these will be lost: {}",
                    staged.lost
                ));
            }
        };
        let wait = self.longest_run().await;
        let (staged, aside) =
            restore(self.context, self.target, request, wait, &mut announce).await?;
        if staged.files.count == 0 {
            return Ok(self.needless(&staged, from));
        }
        let done = self.done(&format!("restored {} from {}", staged.files, origin(&staged)))?;
        let mut lines = vec![format!("{done}."), reach(&staged)];
        lines
            .extend(aside.iter().map(|it| format!("What was there before is in {}", it.display())));
        if staged.has_config && !staged.needs_stop {
            lines.push(
                "A gateway that is running needs `prober restart` to load its config.".into(),
            );
        }
        Ok(with_exceptions(lines.join("\n"), &staged))
    }

    /// A lone name is an id, unless only the present folder has something of that name.
    pub(super) fn snapshot_name(&self, written: &str) -> Result<PathBuf> {
        let (place, path) = (Place::of(self.cx())?, Path::new(written));
        let is_id =
            path.components().count() == 1 && (place.folder.join(path).exists() || !path.exists());
        Ok(if is_id {
            path.into()
        } else {
            absolute(path, &std::env::current_dir().unwrap_or_default())
        })
    }

    async fn restore_request(&self, scope: Scope, from: Option<&str>) -> Result<Request> {
        if let Some(id) = from {
            let is_of_settings = self.settings_backups().await?.iter().any(|it| it.0 == id);
            ensure!(
                !is_of_settings,
                "the backup {id} has only the settings. `prober restore --from {id}` brings back its config"
            );
        }
        Ok(Request { scope, from: from.map(|it| self.snapshot_name(it)).transpose()? })
    }

    fn needless(&self, staged: &Staged, from: Option<&str>) -> Restored {
        let reason = match from {
            Some(_) => "that snapshot would change no file",
            None => {
                "no file is missing, damaged or wiped. To go back in time, name a snapshot with --from"
            }
        };
        let text = format!("{}: there is nothing to restore: {reason}", self.target.name);
        with_exceptions(text, staged)
    }
}

fn origin(staged: &Staged) -> String {
    let ids: Vec<_> = staged.sources.iter().map(|it| it.id.as_str()).collect();
    format!("the snapshot{} {}", if ids.len() == 1 { "" } else { "s" }, ids.join(", "))
}

/// Says how old the oldest of the data is.
fn reach(staged: &Staged) -> String {
    let Some(Summary { made, last_message, .. }) = staged.sources.last() else {
        return String::new();
    };
    let last = last_message.filter(|_| !staged.databases.is_empty());
    let last = last.map(|at| format!(", and its last message is from {at:.0}")).unwrap_or_default();
    let faults: String =
        staged.flaws.iter().map(|it| format!(" That copy is not good: {it}.")).collect();
    format!("The data reaches up to {made:.0} ({} ago){last}.{faults}", age_of(*made))
}

fn with_exceptions(mut text: String, staged: &Staged) -> Restored {
    for (files, what) in [
        (&staged.kept_logins, "Kept, since an older login no longer works (name it to replace it)"),
        (&staged.blocked, "Left as they are, behind a file or a link that leads out of the home"),
        (&staged.without_copy, "Not restored"),
    ] {
        if files.count > 0 {
            text += &format!("\n{what}: {files}");
        }
    }
    Restored { text, is_whole: staged.blocked.count + staged.without_copy.count == 0 }
}
