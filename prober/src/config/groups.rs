//! Puts the members of each group among the targets.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::Config;
use crate::group::{Group, Listing};
use crate::store::Store;
use crate::target::Target;

impl Config {
    /// The groups that no flag has left out.
    pub(crate) fn chosen_groups(&self) -> impl Iterator<Item = &Arc<Group>> {
        self.groups.iter().filter(|group| self.targets.iter().any(|it| it.name == group.name()))
    }

    /// Replaces a group's members with those that are known now. Returns whether they are others than before.
    pub(crate) fn set_members(
        &mut self,
        group: &Arc<Group>,
        store: &Store,
        listing: Option<&Listing>,
    ) -> bool {
        let members: Vec<_> = group.members(store, listing).into_iter().map(Arc::new).collect();
        let before = self.targets.iter().map(|it| &it.name).filter(|name| group.covers(name));
        if before.eq(members.iter().map(|it| &it.name)) {
            return false;
        }
        for targets in [&mut self.targets, &mut self.listed] {
            targets.retain(|it| !group.covers(&it.name));
            let place = targets.iter().position(|it| it.name == group.name()).unwrap_or(0);
            targets.splice(place..place, members.iter().cloned());
        }
        true
    }

    /// Applies `--target`. A group's name stands for its members too.
    pub(crate) fn keep_target(&mut self, name: &str) -> Result<()> {
        let chosen = self.target(name)?.clone();
        let group = self.groups.iter().find(|it| it.name() == chosen.name);
        self.targets.retain(|it| {
            it.name == chosen.name || group.is_some_and(|group| group.covers(&it.name))
        });
        Ok(())
    }
}

/// Whatever DNS says, a member cannot then take another target's name or state.
pub(super) fn refuse_names_of_members(groups: &[Arc<Group>], targets: &[Target]) -> Result<()> {
    for group in groups {
        if let Some(Target { name, .. }) = targets.iter().find(|it| group.covers(&it.name)) {
            bail!("the target name {name} is kept for a gateway that {} finds", group.name());
        }
    }
    Ok(())
}
