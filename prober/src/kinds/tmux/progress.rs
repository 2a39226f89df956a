//! Whether a turn gets anywhere. A request that hangs leaves the spinner and its timer going.

use std::time::{Duration, SystemTime};

use prober_policy::Now;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Something that ought to change, and when it was first seen as it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Still {
    digest: [u8; 8],
    since: Now,
}

impl Still {
    /// For how long `content` has stayed the same. With no content, nothing is expected to change.
    pub(super) fn track(last: &mut Option<Still>, content: Option<&str>, now: &Now) -> Duration {
        let earlier = last.take();
        let Some(content) = content else { return Duration::ZERO };
        let digest = Sha256::digest(content).first_chunk().copied().unwrap_or_default();
        let same = earlier.filter(|it| it.digest == digest);
        now.awake_since(&last.insert(same.unwrap_or(Still { digest, since: now.clone() })).since)
    }
}

/// What a turn has brought forth: the words above its spinner, any count beside that, and the last write of its
/// records. Timers are left out.
pub(super) fn output(screen: &str, spinner: &str, recorded: Option<SystemTime>) -> String {
    let above = screen.rsplit_once(spinner).map_or(screen, |(above, _)| above);
    let is_timer = |word: &str| {
        word.strip_suffix(['h', 'm', 's']).is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let is_gap = |c: char| !c.is_alphanumeric();
    let counts =
        spinner.split(is_gap).filter(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let words = above.split(is_gap).chain(counts).filter(|word| !is_timer(word));
    format!("{}{recorded:?}", words.collect::<String>())
}
