//! Keeps the targets up with the members that DNS lists.

use std::sync::Arc;

use futures_util::future::join_all;

use super::Context;
use crate::config::Config;

/// Whether the state of the members that are long gone is removed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Gone {
    Keep,
    Forget,
}

impl Context {
    /// This, with the members that its groups have now.
    pub(crate) async fn with_members(self: &Arc<Self>, gone: Gone) -> Arc<Context> {
        self.with_other_members(gone).await.unwrap_or_else(|| self.clone())
    }

    /// Resolves when a group has gained or lost a member. With no group it never does.
    pub(crate) async fn next_members(&self) -> Arc<Context> {
        let Some(interval) = self.config.chosen_groups().map(|it| it.interval()).min() else {
            return std::future::pending().await;
        };
        loop {
            tokio::time::sleep(interval).await;
            if let Some(next) = self.with_other_members(Gone::Forget).await {
                return next;
            }
        }
    }

    async fn with_other_members(&self, gone: Gone) -> Option<Arc<Context>> {
        let groups: Vec<_> = self.config.chosen_groups().collect();
        if groups.is_empty() {
            return None;
        }
        let listings = join_all(groups.iter().map(|group| group.listing())).await;
        let (mut config, mut has_changed) = (Config::clone(&self.config), false);
        for (group, listing) in groups.into_iter().zip(listings) {
            if gone == Gone::Forget {
                group.forget_the_gone(&self.store, &listing);
            }
            has_changed |= config.set_members(group, &self.store, Some(&listing));
        }
        has_changed.then(|| self.with_config(config))
    }
}
