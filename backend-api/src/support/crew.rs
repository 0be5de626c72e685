//! Sharing one call's work with a thread pool, without ever waiting for the pool.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How long the caller polls for the last helpers before it sleeps. They are usually microseconds
/// behind it, and waking up would take longer than that.
const PATIENCE: Duration = Duration::from_micros(200);

/// Waking a thread takes a system call, so each worker calls only this many more.
const RECRUITS: usize = 3;

thread_local! {
    /// This thread's number among its pool's, from 1. A caller has 0.
    static SEAT: Cell<usize> = const { Cell::new(0) };
}

/// Something for a pool to run.
pub type Job = Box<dyn FnOnce() + Send>;

/// A thread pool as a source of optional help.
///
/// The caller starts on the work at once, and helpers join as they wake. One that comes too late
/// finds nothing to do and is not waited for. So a call is hardly slower than it would be alone, and
/// ends even if every thread of the pool is blocked.
#[derive(Clone)]
pub struct Crew {
    spawn: Arc<dyn Fn(Job) + Send + Sync>,
    /// How many of the pool's threads have helped so far.
    seats: Arc<AtomicUsize>,
    threads: usize,
}

/// One call's work, as its helpers see it.
struct Shift {
    /// Borrowed from the caller, who stays until `working` is closed and 0.
    work: *const (dyn Fn() + Sync),
    /// The number of helpers inside `work`, plus `CLOSED` once no more may enter.
    working: AtomicUsize,
    /// The helpers still to be called.
    vacancies: AtomicUsize,
    panic: Mutex<Option<Box<dyn std::any::Any + Send>>>,
    caller: Thread,
    crew: Crew,
}

// SAFETY: `work` points to something that is `Sync`, and the other fields are thread-safe.
unsafe impl Send for Shift {}
// SAFETY: as for `Send`.
unsafe impl Sync for Shift {}

const CLOSED: usize = 1 << (usize::BITS - 1);

impl Crew {
    /// A crew of `threads`, the caller's included. When help is first wanted, `start` makes a pool
    /// with the given number of threads; if it cannot, callers work alone.
    pub fn new<P: Send + Sync + 'static>(
        threads: usize,
        start: fn(usize) -> Option<P>,
        spawn: fn(&P, Job),
    ) -> Self {
        let pool = OnceLock::new();
        let spawn = move |job| {
            if let Some(pool) = pool.get_or_init(|| start(threads - 1)) {
                spawn(pool, job);
            }
        };
        Self { spawn: Arc::new(spawn), seats: Arc::default(), threads }
    }

    /// The most threads that share one call.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Runs `task` for each number below `tasks`, on at most `threads` threads.
    ///
    /// Each thread starts on a stretch of its own, the same in every call, so what it touched last
    /// time may still be in its cache. Then it helps with the others.
    pub fn for_each(&self, threads: usize, tasks: usize, task: impl Fn(usize) + Sync) {
        #[repr(align(128))]
        struct Stretch(AtomicUsize, usize);

        let threads = threads.min(tasks).min(self.threads);
        if threads <= 1 {
            return (0..tasks).for_each(task);
        }
        let start = |seat: usize| seat * tasks / threads;
        let stretches: Vec<_> =
            (0..threads).map(|seat| Stretch(start(seat).into(), start(seat + 1))).collect();
        self.share(threads, &|| {
            let (others, own) = stretches.split_at(SEAT.get() % threads);
            for Stretch(next, end) in own.iter().chain(others) {
                while next.load(Relaxed) < *end
                    && let number = next.fetch_add(1, Relaxed)
                    && number < *end
                {
                    task(number);
                }
            }
        });
    }

    /// Runs `work` on this thread, and on up to `threads - 1` helpers that start before it ends.
    /// Each run should claim parts of the job until none is left.
    pub fn share(&self, threads: usize, work: &(dyn Fn() + Sync)) {
        let helpers = threads.min(self.threads).saturating_sub(1);
        if helpers == 0 {
            return work();
        }
        let shift = Arc::new(Shift {
            // SAFETY: helpers call it only while they are counted in `working`, and this function
            // neither returns nor unwinds until that is closed and has fallen to 0.
            work: unsafe {
                std::mem::transmute::<&(dyn Fn() + Sync), *const (dyn Fn() + Sync)>(work)
            },
            working: AtomicUsize::new(0),
            vacancies: AtomicUsize::new(helpers),
            panic: Mutex::new(None),
            caller: thread::current(),
            crew: self.clone(),
        });
        shift.recruit_and_work();
        shift.working.fetch_or(CLOSED, AcqRel);
        let start = Instant::now();
        while shift.working.load(Acquire) != CLOSED {
            if start.elapsed() < PATIENCE { thread::yield_now() } else { thread::park() }
        }
        if let Some(panic) = shift.panic.lock().take() {
            resume_unwind(panic);
        }
    }
}

impl Shift {
    fn recruit_and_work(self: &Arc<Self>) {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for _ in 0..RECRUITS {
                if self.vacancies.fetch_update(Relaxed, Relaxed, |n| n.checked_sub(1)).is_ok() {
                    let shift = Arc::clone(self);
                    (self.crew.spawn)(Box::new(move || shift.help()));
                }
            }
            // SAFETY: this is the caller, or a helper that is counted in `working`.
            unsafe { (*self.work)() };
        }));
        if let Err(panic) = outcome {
            *self.panic.lock() = Some(panic);
        }
    }

    fn help(self: Arc<Self>) {
        if SEAT.get() == 0 {
            SEAT.set(self.crew.seats.fetch_add(1, Relaxed) + 1);
        }
        if self.working.fetch_update(Acquire, Relaxed, |n| (n < CLOSED).then_some(n + 1)).is_ok() {
            self.recruit_and_work();
            if self.working.fetch_sub(1, Release) == CLOSED + 1 {
                self.caller.unpark();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_new_threads() -> Crew {
        Crew::new(4, Some, |_, job| drop(thread::spawn(job)))
    }

    #[test]
    fn each_task_runs_once_whether_or_not_help_comes() {
        for crew in [
            on_new_threads(),
            Crew::new(4, Some, |_, _| {}),
            Crew::new(4, |_| None, |(), job| job()),
        ] {
            let runs: Vec<_> = (0..1000).map(|_| AtomicUsize::new(0)).collect();
            crew.for_each(4, runs.len(), |task| _ = runs[task].fetch_add(1, Relaxed));
            assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
        }
    }

    #[test]
    #[should_panic = "task 7"]
    fn a_panic_reaches_the_caller() {
        on_new_threads().for_each(4, 100, |task| assert!(task != 7, "task {task}"));
    }
}
