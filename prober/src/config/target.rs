//! A `[[target]]`: the settings that every kind has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use readiness_api::internal::is_target_name;
use readiness_probes::Home;

use crate::group::{Group, GroupSettings};
use crate::kinds::{KINDS, Reader};
use crate::settings::{
    Commands, Fields, OWN_NAME, OneOrMore, ResolvedThresholds, ThresholdOverrides, ThresholdSource,
};
use crate::target::{Escalation, SnapshotSettings, Target, TargetKind, UsageSettings, WorkCommand};
use crate::team::Team;

/// Whether a `[[target]]` that has yet to be read is an agent on the team's server.
pub(super) fn is_team_agent(fields: &Fields) -> bool {
    let mut of_team = KINDS.iter().filter(|kind| matches!(kind.reader, Reader::TeamAgent(_)));
    of_team.any(|kind| fields.is_set_to("kind", kind.name))
}

/// A target with nothing set but its kind.
pub(super) fn plain(
    kind_name: &'static str,
    kind: Arc<dyn TargetKind>,
    shared: &ThresholdOverrides,
) -> Target {
    let defaults = ResolvedThresholds::of(kind.default_thresholds());
    Target {
        name: kind.default_name().unwrap_or_else(|| kind_name.into()),
        kind_name,
        kind,
        commands: Commands::default(),
        configured_thresholds: defaults.with(shared, ThresholdSource::Config),
        leave_stopped: true,
        end_leftovers: true,
        linked_checks: Vec::new(),
        work_command: None,
        snapshots: SnapshotSettings::default(),
        usage: UsageSettings::default(),
        rollback_command: None,
        escalation: Escalation::default(),
        in_team: false,
    }
}

/// A plain target for a home that no `[[target]]` lists.
pub(super) fn at_home(home: Home, shared: &ThresholdOverrides) -> Result<Target> {
    let of_home = KINDS.iter().find(|kind| kind.name == home.kind().name());
    let kind = of_home.and_then(|kind| Some((kind.name, kind.at_home?)));
    let (name, at_home) = kind.context("no kind of target has a home")?;
    Ok(plain(name, at_home(home), shared))
}

/// One that has `discover` is added to `groups` too.
pub(super) fn read(
    mut fields: Fields,
    shared: &ThresholdOverrides,
    team: &Arc<Team>,
    groups: &mut Vec<Arc<Group>>,
) -> Result<Target> {
    let listable = KINDS.iter().filter(|kind| !matches!(kind.reader, Reader::Tables(..)));
    let choices: Vec<_> = listable.map(|kind| (kind.name, kind)).collect();
    let kind = fields.choice("kind", &choices)?.unwrap_or(&KINDS[0]);
    let group = match kind.at_home {
        Some(_) => GroupSettings::read(&mut fields)?,
        None => None,
    };
    let settings = match kind.reader {
        Reader::Target(read) => read(&mut fields)?,
        Reader::TeamAgent(read) => read(&mut fields, team)?,
        Reader::Tables(tables, _) => return Err(fields.error(format!("write it as [[{tables}]]"))),
    };
    let plain = plain(kind.name, settings, shared);
    let name = fields.optional("name")?;
    let name = name.or(group.as_ref().map(GroupSettings::default_name)).unwrap_or(plain.name);
    if !is_target_name(&name) {
        return Err(
            fields.error("`name` must be 1 to 64 letters, digits, dots, dashes or underscores")
        );
    }
    let commands = Commands {
        restart: fields.optional("restart_command")?,
        start: fields.optional("start_command")?,
        cwd: fields.optional("cwd")?,
        env: fields.optional("env")?.unwrap_or_default(),
    };
    let own_thresholds = ThresholdOverrides::read(fields.table("thresholds")?)?;
    let target = Target {
        name,
        commands,
        configured_thresholds: plain
            .configured_thresholds
            .with(&own_thresholds, ThresholdSource::Target),
        leave_stopped: fields.or("leave_stopped", plain.leave_stopped)?,
        end_leftovers: fields.or("end_leftovers", plain.end_leftovers)?,
        work_command: WorkCommand::read(&mut fields)?,
        snapshots: match plain.kind.home() {
            Some(_) => SnapshotSettings::read(&mut fields)?,
            None => SnapshotSettings::default(),
        },
        usage: match plain.kind.home() {
            Some(_) => UsageSettings::read(&mut fields)?,
            None => UsageSettings::default(),
        },
        rollback_command: match plain.kind.home() {
            Some(_) => fields.optional("rollback_command")?,
            None => None,
        },
        escalation: Escalation {
            resource_command: fields.optional("resource_command")?,
            replace_command: fields.optional("replace_command")?,
            artifacts: fields.optional::<OneOrMore<_>>("artifacts")?.unwrap_or_default().0,
        },
        ..plain
    };
    let Some(settings) = group else { return fields.finish().map(|()| target) };
    let target = Target { in_team: team.includes(&target.escalation), ..target };
    let group = Group::new(target, settings).map_err(|cause| fields.error(cause))?;
    groups.push(group.clone());
    fields.finish().map(|()| group.target())
}

pub(super) fn refuse_duplicates(targets: &[Target]) -> Result<()> {
    let (mut names, mut values) = (BTreeSet::from([OWN_NAME.to_owned()]), BTreeMap::new());
    for target in targets {
        ensure!(
            names.insert(target.name.to_ascii_lowercase()),
            "the target name {} is taken; give each [[target]] a `name` of its own",
            target.name
        );
        let home = target.home().map(|home| ("home", home.id().to_owned()));
        let snapshots =
            target.snapshots.folder.as_ref().map(|it| ("backup_dir", it.display().to_string()));
        for (setting, value) in
            home.into_iter().chain(snapshots).chain(target.kind.unique_setting(&target.commands))
        {
            if let Some(other) = values.insert((setting, value), &target.name) {
                bail!("the targets {other} and {} have the same `{setting}`", target.name);
            }
        }
    }
    Ok(())
}
