//! One run of one target, which is the same for every kind.
//!
//! `run` is the loop. `live` gives it the real machine, and the simulation gives it a model of one.

mod death;
mod dry_run;
mod executor;
mod leftovers;
mod live;
mod losses;
mod members;
mod own;
mod pace;
mod probe;
mod repair;
mod resources;
mod restore;
mod result;
mod run;
#[cfg(test)]
mod simulation;
mod snapshots;
mod start;
mod stop;
mod storage;
mod upgrade;
mod work;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use prober_policy::Fault;
use tokio::task::JoinSet;

pub(crate) use self::dry_run::{DryRun, dry_run};
pub(crate) use self::live::{LockWait, run_target};
pub(crate) use self::members::Gone;
use self::own::Prober;
use self::pace::Pace;
pub(crate) use self::restore::{plan_restore, restore};
pub(crate) use self::result::CheckResult;
pub(crate) use self::snapshots::{
    Occasion, age_of, contents_of, is_snapshot_due, keep_snapshots, take_snapshot,
};
pub(crate) use self::start::start_detached;
pub(crate) use self::stop::stop_target;
pub(crate) use self::upgrade::Upgrading;
pub(crate) use self::work::{Steady, check_on_request, check_work};
use crate::config::Config;
use crate::notify::{ChatCommandFor, PageStyle, Pager};
use crate::store::{IncidentLogs, Line, Store, Stored};
use crate::sys::http::Http;
use crate::sys::{descriptors, redact};
use crate::target::{Target, TargetContext};
use crate::team::Member;

/// What every run shares.
pub(crate) struct Context {
    pub config: Arc<Config>,
    pub store: Store,
    pub http: Http,
    pub pager: Arc<Pager>,
    /// The prober itself, as a target.
    pub own: Arc<Target>,
    own_kind: Arc<Prober>,
    pub pace: Pace,
    /// By the target's name, until its next probe.
    prompts: Mutex<HashMap<String, Prompt>>,
    /// Print each notification on standard output as it is made.
    pub print_notifications: bool,
    chat_command: ChatCommandFor,
}

/// Why the daemon runs a target before its time.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Prompt {
    Exit(Timestamp),
    News,
}

impl Context {
    pub(crate) fn new(
        config: Config,
        store: Store,
        print_notifications: bool,
        chat_command: ChatCommandFor,
    ) -> Arc<Context> {
        let (config, http) = (Arc::new(config), Http::default());
        descriptors::make_room_for(config.targets.len());
        crate::settings::kept::set_folder(&store.data_dir());
        let (with_secrets, with_variables) = (config.clone(), store.clone());
        redact::set_reader(move || {
            with_secrets.remember_secrets();
            let gateways = with_secrets.listed.iter().filter(|it| it.home().is_some());
            let kept = gateways.filter_map(|it| it.folder(&with_variables).private_variables());
            kept.for_each(|it| redact::remember_variables(it.values));
        });
        let style = PageStyle {
            host: config.host.clone(),
            targets: config.targets.len(),
            names_targets: config.listed.iter().filter(|it| it.kind.is_service()).count() > 1,
            chat_command,
        };
        let pager = Arc::new(Pager::new(&config.channels, &style, &store, &http));
        let own_kind =
            Arc::new(Prober { config: config.clone(), store: store.clone(), pager: pager.clone() });
        let own = Arc::new(config.own_target(own_kind.clone()));
        Arc::new(Context {
            config,
            store,
            http,
            pager,
            own,
            own_kind,
            pace: Pace::default(),
            prompts: Mutex::default(),
            print_notifications,
            chat_command,
        })
    }

    /// One like this, for another config.
    pub(crate) fn with_config(&self, config: Config) -> Arc<Context> {
        Context::new(config, self.store.clone(), self.print_notifications, self.chat_command)
    }

    /// The faults of the target that is the prober itself.
    pub(crate) fn own_faults(&self) -> Vec<Fault> {
        self.own_kind.faults()
    }

    pub(crate) fn for_target<'a>(&'a self, target: &'a Target) -> TargetContext<'a> {
        TargetContext { target, http: &self.http, store: &self.store }
    }

    pub(crate) fn incident_logs(&self) -> IncidentLogs<'_> {
        IncidentLogs { store: &self.store, folder: self.config.incident_dir.as_deref() }
    }

    /// Completes a state that version 1 wrote, and returns what its record lacks.
    pub(crate) fn import(&self, target: &Target, stored: &mut Stored) -> Vec<Line> {
        let channels: Vec<_> = self.config.channels.iter().map(|it| (&*it.name, it.kind)).collect();
        self.incident_logs().import(&target.name, stored, &channels)
    }

    pub(crate) fn note_prompt(&self, target: &Target, prompt: Prompt) {
        if let Ok(mut prompts) = self.prompts.lock() {
            prompts.insert(target.name.clone(), prompt);
        }
    }

    fn take_prompt(&self, target: &Target) -> Option<Prompt> {
        self.prompts.lock().ok()?.remove(&target.name)
    }

    fn member<'a>(&'a self, target: &'a Target) -> Option<Member<'a>> {
        target.in_team.then_some(Member { target, team: &self.config.team, http: &self.http })
    }
}

/// Does `work` for every target side by side. The results are in the config's order, and a panic costs
/// only its own target's.
pub(crate) async fn for_each_target<T, F>(
    context: &Arc<Context>,
    work: impl Fn(Arc<Context>, Arc<Target>) -> F,
) -> Vec<Option<T>>
where
    T: Send + 'static,
    F: Future<Output = T> + Send + 'static,
{
    let mut tasks = JoinSet::new();
    for (index, target) in context.config.targets.iter().enumerate() {
        let work = context.pace.turn().await.spend_on(work(context.clone(), target.clone()));
        tasks.spawn(async move { (index, work.await) });
    }
    let mut results: Vec<_> = context.config.targets.iter().map(|_| None).collect();
    while let Some(joined) = tasks.join_next().await {
        if let Ok((index, result)) = joined {
            results[index] = Some(result);
        }
    }
    results
}
