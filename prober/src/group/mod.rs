//! A `[[target]]` with `discover`, which stands for every gateway that a DNS name lists.
//!
//! Each of those is a **member**, and a target of its own. The group is a target too, whose faults are those of the
//! search. Nothing is stored but the members' own states, which therefore are the memory of who has been there.

mod listing;
mod member;
mod settings;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::BoxFuture;
use prober_policy::Facts;
use readiness_api::ProcessState;
use readiness_api::internal::DISCOVERY_KIND;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tracing::{info, warn};

pub(crate) use self::listing::Listing;
use self::member::Member;
pub(crate) use self::settings::GroupSettings;
use self::settings::LONGEST_GROUP_NAME;
use crate::settings::Secret;
use crate::store::{LOCK_FILE, STATE_FILE, StateFile, Store};
use crate::target::{DoctorReport, ProbeContext, ProbeResult, Target, TargetContext, TargetKind};

/// Another pod may be given an address soon after a member has left it, and must not get the token.
const LONGEST_USE_OF_A_LISTING: Duration = Duration::from_secs(5);

pub(crate) struct Group {
    /// What the `[[target]]` says. Each member is this, at an address of its own.
    pattern: Target,
    settings: GroupSettings,
    latest: Mutex<Option<(Instant, Arc<Listing>)>>,
}

impl Group {
    pub(crate) fn new(pattern: Target, settings: GroupSettings) -> Result<Arc<Group>> {
        ensure!(
            pattern.name.len() <= LONGEST_GROUP_NAME,
            "with `discover`, `name` can have at most {LONGEST_GROUP_NAME} characters"
        );
        let has_canary = pattern.kind.canary().is_some_and(|it| it.interval().is_some());
        ensure!(
            !pattern.kind.needs_no_command() && !pattern.commands.has_any() && !has_canary,
            "`discover` only watches, so it takes no `home`, supervisor, canary, `restart_command` or `start_command`"
        );
        Ok(Arc::new(Group { pattern, settings, latest: Mutex::default() }))
    }

    pub(crate) fn name(&self) -> &str {
        &self.pattern.name
    }

    pub(crate) fn interval(&self) -> Duration {
        self.pattern.configured_thresholds.values.check_interval
    }

    /// The target that stands for the search.
    pub(crate) fn target(self: &Arc<Self>) -> Target {
        let kind = self.clone();
        Target { kind, kind_name: DISCOVERY_KIND, work_command: None, ..self.pattern.clone() }
    }

    /// Whether a member could have this name.
    pub(crate) fn covers(&self, name: &str) -> bool {
        let parts = name.rsplit_once('.');
        parts.is_some_and(|(group, _)| group.eq_ignore_ascii_case(self.name()))
    }

    /// What DNS lists now. All who ask at about the same time share one answer.
    pub(crate) async fn listing(&self) -> Arc<Listing> {
        let (asked, usable) = (Instant::now(), LONGEST_USE_OF_A_LISTING.min(self.interval() / 2));
        let mut latest = self.latest.lock().await;
        if let Some((_, listing)) = latest.as_ref().filter(|(at, _)| asked < *at + usable) {
            return listing.clone();
        }
        let listing = Arc::new(Listing::fetch(&self.settings).await);
        *latest = Some((Instant::now(), listing.clone()));
        listing
    }

    /// Those that are expected, those that are remembered, and those in `listing`.
    pub(crate) fn members(
        self: &Arc<Self>,
        store: &Store,
        listing: Option<&Listing>,
    ) -> Vec<Target> {
        let has_state =
            |id: &String| store.target_folder(&self.key_of(id)).file(STATE_FILE).path().exists();
        let mut ids: BTreeSet<_> = self.stored_ids(store).filter(has_state).collect();
        ids.extend(self.settings.expected.iter().flatten().cloned());
        ids.extend(listing.iter().flat_map(|it| it.ids()).cloned());
        let mut ids = Vec::from_iter(ids);
        ids.sort_by_cached_key(|id| {
            let stem = id.trim_end_matches(|c: char| c.is_ascii_digit());
            (stem.to_owned(), id.len())
        });
        let member = |id: String| Target {
            name: format!("{}.{id}", self.name()),
            kind: Arc::new(Member { group: self.clone(), id }),
            ..self.pattern.clone()
        };
        ids.into_iter().map(member).collect()
    }

    /// Removes all that is kept of the members that have been gone for long enough, and have nothing left to tell.
    pub(crate) fn forget_the_gone(&self, store: &Store, listing: &Listing) {
        let is_gone = |id: &String| listing.lacks(id) && !self.settings.expects(id);
        for id in self.stored_ids(store).filter(is_gone) {
            let folder = store.target_folder(&self.key_of(&id));
            let Ok(Some(_held)) = folder.file(LOCK_FILE).try_lock() else { continue };
            let stored = StateFile::open(&folder).1;
            if stored.state.unsent.is_empty() && member::may_be_forgotten(&stored.notes) {
                match folder.remove() {
                    Ok(()) => info!(subject = self.name(), "{id} is gone, and is forgotten"),
                    Err(cause) => warn!(subject = self.name(), "cannot forget {id}: {cause}"),
                }
            }
        }
    }

    fn key_of(&self, id: &str) -> String {
        format!("{}.{id}", self.pattern.key())
    }

    fn stored_ids(&self, store: &Store) -> impl Iterator<Item = String> {
        let prefix = self.key_of("");
        store.target_keys().into_iter().filter_map(move |key| {
            key.strip_prefix(&prefix).filter(|id| settings::is_label(id)).map(Into::into)
        })
    }
}

impl TargetKind for Group {
    fn probe<'a>(&'a self, _: ProbeContext<'a>) -> BoxFuture<'a, Result<ProbeResult>> {
        Box::pin(async move {
            let faults = self.listing().await.faults.clone();
            let words = if faults.is_empty() { "up" } else { "failing" };
            Ok(ProbeResult::new(Facts { faults, ..Facts::new(ProcessState::Alive, words) }))
        })
    }

    fn is_service(&self) -> bool {
        false
    }

    fn secrets(&self) -> Vec<&Secret> {
        self.pattern.kind.secrets()
    }

    fn doctor<'a>(
        &'a self,
        _: TargetContext<'a>,
        _: &'a ProbeResult,
        report: &'a mut DoctorReport,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let (subject, listing) = (format!("{} discovery", self.name()), self.listing().await);
            for fault in &listing.faults {
                report.fail(&subject, &fault.summary, &fault.advice.text);
            }
            if listing.faults.is_empty() {
                report.ok(&subject, format!("DNS lists {} gateway(s)", listing.ids().count()));
            }
            if let Some(id) = listing.named_after_its_address() {
                report.warn(
                    &subject,
                    format!("{id} is named after its address, so its next pod will be a stranger"),
                    "Make this Service the `serviceName` of its StatefulSet, or the `subdomain` of a pod with a `hostname`.",
                );
            }
            if self.settings.expected.is_none() {
                report.warn(
                    &subject,
                    "nothing says which gateways should exist, so a scale-down is paged",
                    "List them in `expect`, such as [\"NAME-{0..2}\"].",
                );
            }
        })
    }
}
