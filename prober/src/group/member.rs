//! One gateway of a group. It is asked only at the address that DNS gives for it now, never at a remembered one.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use futures_util::future::BoxFuture;
use prober_policy::{Facts, Now, RestartCapability};
use readiness_api::ProcessState;
use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::Group;
use crate::settings::parse_url;
use crate::store::Notes;
use crate::sys::clock;
use crate::target::{ProbeContext, ProbeResult, TargetKind};

const LEFT_TO_ITS_CLUSTER: &str = "that is left to its cluster";

pub(super) struct Member {
    pub group: Arc<Group>,
    pub id: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct MemberNotes {
    membership: Membership,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Membership {
    /// It has never been listed, or it has been gone for long enough.
    #[default]
    None,
    Listed,
    MissingSince(Now),
    /// It was expected at the last probe, and missing.
    Awaited,
}

pub(super) fn may_be_forgotten(notes: &Notes) -> bool {
    matches!(notes.load::<MemberNotes>().membership, Membership::None)
}

impl TargetKind for Member {
    fn probe<'a>(&'a self, cx: ProbeContext<'a>) -> BoxFuture<'a, Result<ProbeResult>> {
        Box::pin(async move {
            let listing = self.group.listing().await;
            if listing.lacks(&self.id) {
                return Ok(ProbeResult::new(self.missing(cx.notes)));
            }
            let Some(address) = listing.address_of(&self.id) else {
                let words = format!("out of sight (see the target {})", self.group.name());
                let facts = Facts::new(ProcessState::Unknown, words);
                return Ok(ProbeResult::new(Facts { is_told_by_another: true, ..facts }));
            };
            cx.notes.store(&MemberNotes { membership: Membership::Listed });
            let at_address =
                self.group.pattern.kind.with_url(parse_url(&format!("http://{address}"))?, false);
            let mut probe = at_address.context("its kind has no address")?.probe(cx).await?;
            probe.facts.capability = RestartCapability::None(LEFT_TO_ITS_CLUSTER.into());
            Ok(probe)
        })
    }

    fn url(&self) -> Option<&Url> {
        self.group.pattern.kind.url()
    }
}

impl Member {
    fn missing(&self, notes: &mut Notes) -> Facts {
        let (settings, now) = (&self.group.settings, clock::now());
        let membership = match notes.load::<MemberNotes>().membership {
            _ if settings.expects(&self.id) => Membership::Awaited,
            Membership::Listed | Membership::Awaited => Membership::MissingSince(now),
            Membership::MissingSince(at) if now.awake_since(&at) >= settings.forget_after => {
                Membership::None
            }
            same => same,
        };
        let if_meant = match (&membership, &settings.expected) {
            (Membership::Awaited, _) => Some("take it out of `expect`"),
            (Membership::MissingSince(_), None) => Some("list the others in `expect`"),
            _ => None,
        };
        notes.store(&MemberNotes { membership });
        let Some(if_meant) = if_meant else {
            let facts = Facts::new(ProcessState::Dead, "gone, and not expected");
            return Facts { is_removed: true, may_leave: true, ..facts };
        };
        let why = format!("{LEFT_TO_ITS_CLUSTER}; if it was removed on purpose, {if_meant}");
        // As with a hang, it is given time: each rolling update takes a pod out of DNS for a while.
        Facts {
            only_answers: true,
            capability: RestartCapability::None(why),
            ..Facts::new(ProcessState::Hung, "missing from DNS")
        }
    }
}
