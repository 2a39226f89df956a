//! Work that must not be cut off half way, such as a send between the service's answer and the record
//! of it. It goes on when its caller is dropped, as the daemon's are at a reload.

use std::time::Duration;

use tokio::sync::RwLock;

/// Each task holds a read guard. Shutdown takes the write lock to wait for them.
static UNDER_WAY: RwLock<()> = RwLock::const_new(());

/// The result of `work`, unless it panicked.
pub(crate) async fn run<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    let counted = UNDER_WAY.read().await;
    let task = tokio::spawn(async move {
        let _counted = counted;
        work.await
    });
    task.await.ok()
}

/// Gives the tasks that are under way time to end.
pub(crate) async fn wait_for_all(limit: Duration) {
    let _ = tokio::time::timeout(limit, UNDER_WAY.write()).await;
}
