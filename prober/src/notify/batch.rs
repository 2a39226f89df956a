//! Lets the targets that have news at one moment share one write of the outbox. A write costs as much as all that
//! waits there, so one for each would cost the square of their number.

use std::mem::take;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Result, anyhow};

type Outcome = Arc<OnceLock<Result<(), String>>>;

/// What has yet to be saved, and where its outcome will be.
pub(super) struct Batch<T>(Mutex<(Vec<T>, Outcome)>);

impl<T> Default for Batch<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Batch<T> {
    /// Adds `items`, and lets each task that is ready add its own. The first to come back saves them all.
    pub(super) async fn join(
        &self,
        items: Vec<T>,
        save: impl FnOnce(&[T]) -> Result<()>,
    ) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        let open = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = {
            let mut open = open();
            open.0.extend(items);
            open.1.clone()
        };
        tokio::task::yield_now().await;
        let saved = outcome.get_or_init(|| {
            let (all, _) = take(&mut *open());
            save(&all).map_err(|cause| format!("{cause:#}"))
        });
        saved.clone().map_err(|cause| anyhow!(cause))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn those_that_come_together_share_one_write_and_its_outcome() {
        let (batch, writes) = (Batch::default(), Mutex::new(Vec::new()));
        let save = |all: &[u8]| {
            writes.lock().unwrap().push(all.to_vec());
            if all.contains(&2) { Err(anyhow!("full")) } else { Ok(()) }
        };
        let together = join_all([1, 2, 3].map(|it| batch.join(vec![it], save))).await;
        assert!(together.iter().all(Result::is_err));
        batch.join(vec![4], save).await.unwrap();
        assert_eq!(*writes.lock().unwrap(), [vec![1, 2, 3], vec![4]]);
    }
}
