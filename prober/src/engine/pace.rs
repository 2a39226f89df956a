//! Lets the runs of many targets begin a few at a time, so that memory holds only those that are under way.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::sys::http::network_catches_up;

const AT_ONCE: usize = 128;
/// A run that takes longer is waiting for its target. It goes on, and no longer holds up another.
const LONGEST_TURN: Duration = Duration::from_millis(100);

pub(crate) struct Pace(Arc<Semaphore>);

/// Leave to begin one run.
pub(crate) struct Turn(
    #[expect(dead_code, reason = "it acts when dropped")] Option<OwnedSemaphorePermit>,
);

impl Default for Pace {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(AT_ONCE)))
    }
}

impl Pace {
    pub(crate) async fn turn(&self) -> Turn {
        Turn(self.0.clone().acquire_owned().await.ok())
    }
}

impl Turn {
    /// `run` is boxed, so that its memory is freed when it ends, and not when its task is joined.
    pub(crate) fn spend_on<F: Future>(self, run: F) -> impl Future<Output = F::Output> {
        let mut run = Box::pin(run);
        async move {
            let turn_ends = async {
                tokio::time::sleep(LONGEST_TURN).await;
                // Or on a starved machine, requests would pile up until our own delay passed for their timeout.
                network_catches_up().await;
            };
            tokio::select! {
                biased;
                result = &mut run => return result,
                () = turn_ends => drop(self),
            }
            run.await
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn runs_that_never_end_keep_no_other_from_beginning() {
        let (pace, mut hung) = (Pace::default(), tokio::task::JoinSet::new());
        for _ in 0..AT_ONCE {
            hung.spawn(pace.turn().await.spend_on(std::future::pending::<()>()));
        }
        assert_eq!(pace.0.available_permits(), 0);
        assert_eq!(pace.turn().await.spend_on(async { "ran" }).await, "ran");
        assert_eq!(hung.len(), AT_ONCE);
    }
}
