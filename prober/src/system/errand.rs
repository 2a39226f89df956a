//! Work that must not be cut off half way, such as a send between the service's answer and the record
//! of it. It goes on when its caller is dropped, as the daemon's are at a reload.

use std::time::Duration;

use tokio::sync::RwLock;

/// Each errand reads it, so to write it is to wait for them all.
static UNDER_WAY: RwLock<()> = RwLock::const_new(());

/// The result of `work`, unless it panicked.
pub(crate) async fn run<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    let counted = UNDER_WAY.read().await;
    let errand = tokio::spawn(async move {
        let _counted = counted;
        work.await
    });
    errand.await.ok()
}

/// Gives those under way time to end.
pub(crate) async fn settle(limit: Duration) {
    let _ = tokio::time::timeout(limit, UNDER_WAY.write()).await;
}
