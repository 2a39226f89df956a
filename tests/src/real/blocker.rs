//! A hook that really blocks Hermes's event loop.

use std::fs;

use crate::{Home, wait_for};

const HANDLER: &str = "hooks/block/handler.py";
/// It blocks only the process that the file `block` names.
const HOOK: &str = "
import asyncio, os, pathlib, time
home = pathlib.Path(__file__).parents[2]
def order():
    try: pid, how = (home / 'block').read_text().split()
    except OSError: return None
    return how if int(pid) == os.getpid() else None
def obey():
    if order():
        (home / 'blocked').touch()
        while how := order():
            if how == 'Asleep': time.sleep(0.2)
    asyncio.get_running_loop().call_later(0.05, obey)
async def handle(event, context): obey()
";

/// What a blocked loop does meanwhile.
#[derive(Clone, Copy, Debug)]
pub enum Blocked {
    /// Next to nothing, as in a deadlock.
    Asleep,
    /// It keeps a processor busy.
    Spinning,
}

/// The hook, in one home.
pub struct Blocker(Home);

impl Blocker {
    /// Applies to the gateways that are started from now on.
    pub fn install(home: &Home) -> Self {
        Self::install_hook(home, HOOK);
        Self(home.clone())
    }

    /// Has those gateways run the function `handle` of this script as they start, in place of any earlier one.
    pub fn install_hook(home: &Home, script: &str) {
        home.write("hooks/block/HOOK.yaml", "name: block\nevents: ['gateway:startup']\n");
        home.write(HANDLER, script);
    }

    /// Blocks the present gateway, and none of its successors.
    #[track_caller]
    pub fn block(&self, how: Blocked) {
        self.0.write("block", format!("{} {how:?}", self.0.state()["pid"]));
        wait_for("the loop to be blocked", || fs::remove_file(self.0.join("blocked")).is_ok());
    }

    /// Lets it go on.
    pub fn unblock(&self) {
        fs::remove_file(self.0.join("block")).unwrap();
    }
}
