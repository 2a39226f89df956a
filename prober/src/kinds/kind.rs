//! What the prober knows of a kind before there is any target of it.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;
use readiness_probes::Home;
use serde_json::Value;

use crate::gateway::home::AnyHomeJob;
use crate::gateway::{Gateway, Product, discover};
use crate::settings::Fields;
use crate::target::{Discovery, Target, TargetKind};
use crate::team::Team;

/// An entry of the list of kinds. [`Kind::new`] leaves out all that is optional.
pub(crate) struct Kind {
    /// The word that `kind` has in the config.
    pub name: &'static str,
    pub reader: Reader,
    /// The settings for a home that the config does not list.
    pub at_home: Option<fn(Home) -> Arc<dyn TargetKind>>,
    /// Runs a job in one of its homes.
    pub serve: Option<fn(AnyHomeJob, &Home) -> Result<Value>>,
    /// See [`Product::is_gateway_command`].
    pub is_gateway_command: fn(&[String]) -> bool,
    /// Adds what it finds on this machine to the config that `prober init` writes.
    pub discover: Option<Discover>,
    /// The homes on this machine that have a gateway, for `prober doctor` to compare with the config.
    pub find_homes: Option<fn() -> BoxFuture<'static, Vec<Home>>>,
    /// The environment variables that change what is checked, each with the setting that does the same.
    pub variables: fn() -> Vec<(&'static str, &'static str)>,
}

pub(crate) type ReadResult = Result<Arc<dyn TargetKind>>;
type Discover = for<'a> fn(&'a mut Discovery<'_>) -> BoxFuture<'a, Result<()>>;

/// How a kind's settings are read from the config.
pub(crate) enum Reader {
    /// From a `[[target]]`. It takes only its own settings, and leaves the ones that every kind has.
    Target(fn(&mut Fields) -> ReadResult),
    /// From a `[[target]]` that is an agent on the team's server, and so may give that server's `url`.
    TeamAgent(fn(&mut Fields, &Arc<Team>) -> ReadResult),
    /// From all the tables of this name, which make one target together. They may link checks to the others.
    Tables(&'static str, fn(Vec<Fields>, &mut [Target]) -> ReadResult),
}

impl Kind {
    /// The entry for a kind of gateway.
    pub(crate) const fn of_gateway<P: Product>() -> Kind {
        Kind {
            at_home: Some(|home| Arc::new(Gateway::<P>::at(&home))),
            serve: Some(AnyHomeJob::serve::<P>),
            is_gateway_command: P::is_gateway_command,
            discover: Some(|found| Box::pin(discover::add_gateways::<P>(found))),
            find_homes: Some(|| {
                Box::pin(async { discover::homes::<P>(None).await.unwrap_or_default().0 })
            }),
            variables: Gateway::<P>::variables,
            ..Kind::new(P::KIND.name(), Reader::Target(Gateway::<P>::read))
        }
    }

    pub(crate) const fn new(name: &'static str, reader: Reader) -> Kind {
        Kind {
            name,
            reader,
            at_home: None,
            serve: None,
            is_gateway_command: |_| false,
            discover: None,
            find_homes: None,
            variables: Vec::new,
        }
    }
}
