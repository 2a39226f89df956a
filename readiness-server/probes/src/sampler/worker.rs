//! A probe on a thread of its own. It is never asked again before it has answered, so one that is stuck costs
//! one thread however long it stays so.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use readiness_api::Detail;

use crate::presence::Gateway;
use crate::probe::{Probe, Setup};

/// Threads that were still stuck when their worker was dropped, by home and probe. No other is started in the
/// place of one, so repeated looks at a dead mount do not pile them up.
static ABANDONED: Mutex<Vec<(String, JoinHandle<()>)>> = Mutex::new(Vec::new());

/// A reading, or the fault of ours that kept it from being made.
pub(super) type Outcome<P> = Result<<P as Probe>::Reading, Detail>;

pub(super) struct Worker<P: Probe> {
    setup: Setup,
    deadline: Duration,
    thread: Option<Thread<P>>,
    asked: Option<Instant>,
    latest: Outcome<P>,
}

struct Thread<P: Probe> {
    ask: Sender<Arc<Gateway>>,
    answers: Receiver<Outcome<P>>,
    handle: JoinHandle<()>,
}

impl<P: Probe> Worker<P> {
    pub(super) fn new(setup: &Setup, deadline: Duration) -> Self {
        Self {
            setup: setup.clone(),
            deadline,
            thread: None,
            asked: None,
            latest: Err(Detail::NotChecked),
        }
    }

    /// Asks for a reading, unless one is under way.
    pub(super) fn ask(&mut self, gateway: &Arc<Gateway>) {
        self.receive(Duration::ZERO);
        if self.thread.is_none() {
            self.thread = self.spawn().map_err(|detail| self.latest = Err(detail)).ok();
        }
        if self.asked.is_none()
            && self.thread.as_ref().is_some_and(|it| it.ask.send(gateway.clone()).is_ok())
        {
            self.asked = Some(Instant::now());
        }
    }

    /// The latest reading, waiting for a new one until `max_wait` after it was asked for.
    pub(super) fn collect(&mut self, max_wait: Duration) -> Outcome<P> {
        let waited = self.asked.map_or(Duration::ZERO, |asked| asked.elapsed());
        self.receive(max_wait.min(self.deadline).saturating_sub(waited));
        if self.is_overdue() {
            self.latest = Err(Detail::ProbeStuck);
        }
        self.latest.clone()
    }

    fn is_overdue(&self) -> bool {
        self.asked.is_some_and(|asked| asked.elapsed() >= self.deadline)
    }

    fn receive(&mut self, wait: Duration) {
        let (Some(thread), Some(_)) = (&self.thread, self.asked) else { return };
        match thread.answers.recv_timeout(wait) {
            Ok(outcome) => (self.latest, self.asked) = (outcome, None),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                (self.latest, self.asked, self.thread) = (Err(Detail::ProbeFailed), None, None);
            }
        }
    }

    fn key(&self) -> String {
        format!("{} {}", self.setup.home.id(), P::NAME)
    }

    fn spawn(&self) -> Result<Thread<P>, Detail> {
        let mut abandoned = ABANDONED.lock().unwrap_or_else(PoisonError::into_inner);
        abandoned.retain(|(_, thread)| !thread.is_finished());
        if abandoned.iter().any(|(key, _)| *key == self.key()) {
            return Err(Detail::ProbeStuck);
        }
        let (ask, questions) = mpsc::channel();
        let (answer, answers) = mpsc::channel();
        let setup = self.setup.clone();
        let thread = std::thread::Builder::new().name(P::NAME.into());
        let handle = thread.spawn(move || serve::<P>(&setup, &questions, &answer));
        Ok(Thread { ask, answers, handle: handle.map_err(|_| Detail::ProbeFailed)? })
    }
}

fn serve<P: Probe>(setup: &Setup, questions: &Receiver<Arc<Gateway>>, answer: &Sender<Outcome<P>>) {
    let mut probe = P::new(setup);
    for gateway in questions {
        let reading = catch_unwind(AssertUnwindSafe(|| probe.read(setup, &gateway)));
        if reading.is_err() {
            probe = P::new(setup);
        }
        if answer.send(reading.map_err(|_| Detail::ProbeFailed)).is_ok() {
            probe.after_reading(setup);
        }
    }
}

impl<P: Probe> Drop for Worker<P> {
    fn drop(&mut self) {
        if self.is_overdue()
            && let Some(thread) = self.thread.take()
        {
            ABANDONED
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push((self.key(), thread.handle));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    use super::*;
    use crate::testing::eventually;
    use crate::{Home, Options};

    static GATE: Mutex<()> = Mutex::new(());
    static ENTERED: AtomicU32 = AtomicU32::new(0);

    struct Blocks;

    impl Probe for Blocks {
        const NAME: &'static str = "blocks";
        type Reading = ();

        fn new(_: &Setup) -> Self {
            Self
        }

        fn read(&mut self, _: &Setup, _: &Gateway) {
            ENTERED.fetch_add(1, SeqCst);
            drop(GATE.lock());
        }
    }

    struct PanicsWhenDraining;

    impl Probe for PanicsWhenDraining {
        const NAME: &'static str = "panics";
        type Reading = ();

        fn new(_: &Setup) -> Self {
            Self
        }

        fn read(&mut self, _: &Setup, gateway: &Gateway) {
            assert!(!gateway.drain_requested);
        }
    }

    fn worker<P: Probe>(deadline_ms: u64) -> Worker<P> {
        let setup = Setup::new(Home::new("unused"), Options::default(), false);
        Worker::new(&setup, Duration::from_millis(deadline_ms))
    }

    fn run<P: Probe>(worker: &mut Worker<P>, gateway: Gateway) -> Outcome<P> {
        worker.ask(&gateway.into());
        worker.collect(Duration::MAX)
    }

    #[test]
    fn a_stuck_probe_costs_one_thread_and_recovers() {
        let closed = GATE.lock().unwrap();
        for _ in 0..20 {
            let mut worker = worker::<Blocks>(20);
            for _ in 0..20 {
                assert_eq!(run(&mut worker, Gateway::default()), Err(Detail::ProbeStuck));
            }
        }
        eventually(|| ENTERED.load(SeqCst) > 0);
        assert_eq!(ENTERED.load(SeqCst), 1);
        drop(closed);
        let mut worker = worker::<Blocks>(20);
        eventually(|| run(&mut worker, Gateway::default()).is_ok());
    }

    #[test]
    fn a_panic_fails_one_reading() {
        let mut worker = worker::<PanicsWhenDraining>(60_000);
        let draining = Gateway { drain_requested: true, ..Gateway::default() };
        assert_eq!(run(&mut worker, draining), Err(Detail::ProbeFailed));
        assert_eq!(run(&mut worker, Gateway::default()), Ok(()));
    }
}
