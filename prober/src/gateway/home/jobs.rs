//! The jobs that run in the home of any kind of gateway.

use std::ffi::OsString;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use prober_policy::Inventory;
use readiness_probes::process::Identity;
use readiness_probes::usage::Ledger;
use readiness_probes::{Home, Look, Options, Sleeps, usage};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{HomeState, Install, LogCursor, OtherStarter, backup, flag, last_good, secrets, state};
use crate::gateway::origin::{self, Origin};
use crate::gateway::{LastAlive, Product, RecordedOptions, code, exposure, inventory};
use crate::store::PrivateVariables;
use crate::sys::fs::try_writing_in;
use crate::sys::owner::{Job, Listed};
use crate::target::{Contents, Dead, Evidence, LogTail, RestoredSettings};

/// Declares each job's struct, its reply and its work, which may use the fields, the home and the product `P`.
macro_rules! home_jobs {
    ($home:ident; $(
        $(#[$doc:meta])*
        $job:ident { $($field:ident: $type:ty),* } -> $reply:ty $(, waits $($wait:ident).+)? => $work:expr;
    )+) => {
        #[derive(Serialize, Deserialize)]
        pub(crate) enum AnyHomeJob {
            $($job(Box<$job>)),+
        }

        impl AnyHomeJob {
            pub(crate) fn serve<P: Product>(self, home: &Home) -> Result<serde_json::Value> {
                Ok(match self {
                    $(Self::$job(job) => serde_json::to_value(job.run::<P>(home)?)?),+
                })
            }
        }

        $($(#[$doc])*
        #[derive(Serialize, Deserialize)]
        pub(crate) struct $job { $(pub $field: $type),* }

        impl HomeJob for $job {
            type Reply = $reply;

            fn run<P: Product>(self, $home: &Home) -> Result<$reply> {
                let Self { $($field),* } = self;
                $work
            }

            fn into_any(self) -> AnyHomeJob {
                AnyHomeJob::$job(Box::new(self))
            }

            $(fn extra_time(&self) -> Duration { self.$($wait).+ })?
        })+
    };
}

home_jobs! { home;
    AnnounceStop {} -> () => P::announce_stop(home);
    BackUp { reason: String, own_state: Option<String> } -> PathBuf
        => backup::make::<P>(home, &reason, own_state.as_deref());
    ClearFlag {} -> bool => flag::clear(home);
    FindOtherStarter { grace: Duration, children: Vec<Identity> } -> OtherStarter
        => state::find_other_starter::<P>(home, grace, &children);
    FindReadableSecrets {} -> Vec<PathBuf> => Ok(exposure::readable_secrets::<P>(home));
    Inspect { path: Option<String>, argv0: Option<PathBuf> } -> Install
        => Ok(P::inspect(home, path.as_deref(), argv0.as_deref()));
    KeepLastGood { folder: PathBuf } -> bool => last_good::keep::<P>(home, &folder);
    ListBackups {} -> Vec<(String, Timestamp)> => Ok(backup::newest_first(home));
    ListContents {} -> Contents => Ok(P::contents(home));
    Pause {} -> bool => P::pause(home);
    PlanLoading { program: PathBuf } -> Option<Vec<OsString>> => Ok(P::loading_command(&home.path().join(program)));
    RaiseFlag { reason: String } -> () => flag::raise(home, &reason);
    ReadComplaint { since: LogCursor } -> Option<String> => Ok(P::complaint(home, since));
    ReadDeath { dead: Dead, last: Option<LastAlive> } -> Evidence
        => Ok(P::read_death(home, &dead, last));
    ReadDotenvNames {} -> Vec<String> => Ok(origin::read::dotenv_of(home).into_keys().collect());
    ReadOrigin { process: Identity } -> Option<(Origin, PrivateVariables)>
        => Ok(origin::read::of::<P>(home, process));
    ReadRecordedOptions { process: Identity } -> Option<RecordedOptions>
        => Ok(P::recorded_options(home, process));
    /// Also says when its code changed, if that was after its start.
    ReadInventory {} -> (Inventory, Option<SystemTime>)
        => Ok((inventory::read::<P>(home), code::last_change::<P>(home)));
    ReadLog { lines: usize } -> LogTail => Ok(P::log_tail(home, lines).unwrap_or_default());
    ReadRole {} -> Option<String> => Ok(state::why_no_gateway(home));
    ReadSecrets {} -> Vec<String> => Ok(secrets::read::<P>(home));
    ReadState { error_log: Option<LogCursor> } -> HomeState => Ok(P::read_state(home, error_log));
    ReadUsage { ledger: Ledger } -> Ledger => Ok(usage::read(home, ledger));
    ReadVersion {} -> (Option<String>, Option<String>) => Ok(readiness_probes::recorded_version(home));
    RestoreConfig { folder: PathBuf, own_state: Option<String>, from: Option<String> } -> RestoredSettings
        => last_good::restore::<P>(home, &folder, own_state.as_deref(), from.as_deref());
    /// Makes a report with the sidecar's own probes.
    RunProbes { options: Options, ledger: Ledger, sleeps: Sleeps } -> (Look, Option<Ledger>), waits options.api_timeout
        => Ok(crate::gateway::usage::run_probes(home, &options, ledger, sleeps));
    TranslateInstance { home_id: String, instance: String } -> Option<String>
        => Ok(readiness_probes::translate_instance(home, home_id, &instance));
    TryWriting {} -> () => try_writing_in(home.path())
        .with_context(|| format!("cannot write in {}", home.path().display()));
    Unpause {} -> bool => P::unpause(home);
}

/// A [`Job`] that is given the home.
pub(crate) trait HomeJob: Send + 'static {
    type Reply: Serialize + DeserializeOwned + Send + 'static;

    fn run<P: Product>(self, home: &Home) -> Result<Self::Reply>;

    fn into_any(self) -> AnyHomeJob;

    fn extra_time(&self) -> Duration {
        Duration::ZERO
    }
}

pub(super) struct InHome<J, P>(pub Home, pub J, pub PhantomData<P>);

/// An [`InHome`] as the child process receives it.
#[derive(Serialize, Deserialize)]
pub(crate) struct HomeRequest {
    pub kind: String,
    pub home: Home,
    pub job: AnyHomeJob,
}

impl<J: HomeJob, P: Product> Listed for InHome<J, P> {
    fn into_request(self) -> serde_json::Result<Vec<u8>> {
        let kind = P::KIND.name().into();
        HomeRequest { kind, home: self.0, job: self.1.into_any() }.into_request()
    }
}

impl<J: HomeJob, P: Product> Job for InHome<J, P> {
    type Reply = J::Reply;

    fn run(self) -> Result<J::Reply> {
        self.1.run::<P>(&self.0)
    }

    fn extra_time(&self) -> Duration {
        self.1.extra_time()
    }
}
