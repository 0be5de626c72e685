//! Sharing one call's work with a thread pool, without ever waiting for the pool.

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

/// How long a helper stays in its seat for the next call. It is about what waking it again would take.
const LINGER: Duration = Duration::from_micros(50);

/// Waking a thread takes a system call, so each worker calls only this many more.
const RECRUITS: usize = 3;

/// Something for a pool to run.
pub type Job = Box<dyn FnOnce() + Send>;

/// A thread pool as a source of optional help.
///
/// The caller starts on the work at once, and helpers join as they wake. One that comes too late
/// finds nothing to do and is not waited for. So a call is hardly slower than it would be alone, and
/// ends even if every thread of the pool is blocked.
#[derive(Clone)]
pub struct Crew(Arc<Members>);

struct Members {
    spawn: Box<dyn Fn(Job) + Send + Sync>,
    /// The jobs that wait for one of the pool's threads. While there are any, no helper lingers.
    queued: AtomicUsize,
    /// One for each thread. The first is the caller's, and stays empty.
    seats: Box<[Alone<Mutex<Seat>>]>,
}

/// Where a helper that has ended one call's work waits a moment for the next.
#[derive(Default)]
enum Seat {
    #[default]
    Empty,
    Waiting,
    Called(Arc<Shift>),
}

/// A value that shares no cache line.
#[derive(Default)]
#[repr(align(128))]
struct Alone<T>(T);

/// One call's work, as its helpers see it.
struct Shift {
    /// Borrowed from the caller, who stays until `working` is closed and 0.
    work: *const (dyn Fn(usize) + Sync),
    /// The number of helpers inside `work`, plus `CLOSED` once no more may enter.
    working: AtomicUsize,
    /// The seats that take part.
    seats: usize,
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
    pub(crate) const MAX_THREADS: usize = 4096;

    /// A crew of `threads`, the caller's included, or of 4096 if that is fewer. When help is first
    /// wanted, `start` makes a pool with the given number of threads; if it cannot, callers work
    /// alone.
    pub fn new<P: Send + Sync + 'static>(
        threads: usize,
        start: fn(usize) -> Option<P>,
        spawn: fn(&P, Job),
    ) -> Self {
        let (threads, pool) = (threads.min(Self::MAX_THREADS), OnceLock::new());
        let spawn = move |job| {
            if let Some(pool) = pool.get_or_init(|| start(threads - 1)) {
                spawn(pool, job);
            }
        };
        let seats = std::iter::repeat_with(Alone::default).take(threads).collect();
        Self(Arc::new(Members { spawn: Box::new(spawn), queued: AtomicUsize::new(0), seats }))
    }

    /// The most threads that share one call.
    pub fn threads(&self) -> usize {
        self.0.seats.len()
    }

    /// Whether helpers still linger after the last call, so that none need be woken.
    pub fn is_at_hand(&self) -> bool {
        self.0.seats.get(1).is_some_and(|seat| matches!(*seat.0.lock(), Seat::Waiting))
    }

    /// Runs `task` for each number below `tasks`.
    ///
    /// Each seat starts on a stretch of its own, the same in every call, so what it touched last
    /// time may still be in its cache. Then it helps with the others.
    pub fn for_each(&self, tasks: usize, task: impl Fn(usize) + Sync) {
        let threads = self.threads().min(tasks);
        if threads <= 1 {
            return (0..tasks).for_each(task);
        }
        let start = |seat: usize| seat * tasks / threads;
        let stretch = |seat| Alone((AtomicUsize::new(start(seat)), start(seat + 1)));
        let stretches: Vec<_> = (0..threads).map(stretch).collect();
        self.share(threads, &|seat| {
            let (others, own) = stretches.split_at(seat);
            for Alone((next, end)) in own.iter().chain(others) {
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
    /// Each run gets its own number below `threads`, and should claim parts of the job until none is
    /// left.
    pub fn share(&self, threads: usize, work: &(dyn Fn(usize) + Sync)) {
        let seats = threads.min(self.threads());
        if seats <= 1 {
            return work(0);
        }
        let shift = Arc::new(Shift {
            // SAFETY: helpers call it only while they are counted in `working`, and this function
            // neither returns nor unwinds until that is closed and has fallen to 0.
            work: unsafe {
                std::mem::transmute::<&(dyn Fn(usize) + Sync), *const (dyn Fn(usize) + Sync)>(work)
            },
            working: AtomicUsize::new(0),
            seats,
            panic: Mutex::new(None),
            caller: thread::current(),
            crew: self.clone(),
        });
        shift.recruit_and_work(0);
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
    fn recruit_and_work(self: &Arc<Self>, seat: usize) {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let recruits = (seat * RECRUITS + 1..self.seats).take(RECRUITS);
            recruits.for_each(|recruit| self.call(recruit));
            // SAFETY: this is the caller, or a helper that is counted in `working`.
            unsafe { (*self.work)(seat) };
        }));
        if let Err(panic) = outcome {
            *self.panic.lock() = Some(panic);
        }
    }

    /// Hands the shift to the helper that waits in `seat`, or else to the pool.
    fn call(self: &Arc<Self>, seat: usize) {
        let Crew(members) = &self.crew;
        if let place @ Seat::Waiting = &mut *members.seats[seat].0.lock() {
            return *place = Seat::Called(Arc::clone(self));
        }
        members.queued.fetch_add(1, Relaxed);
        let shift = Arc::clone(self);
        (members.spawn)(Box::new(move || {
            let members = Arc::clone(&shift.crew.0);
            members.queued.fetch_sub(1, Relaxed);
            let mut next = Some(shift);
            while let Some(shift) = next {
                next = shift.help(seat).then(|| members.linger(seat)).flatten();
            }
        }));
    }

    /// Works unless the shift is over, and returns whether this thread now waits in `seat`.
    fn help(self: Arc<Self>, seat: usize) -> bool {
        let joined = self.working.fetch_update(Acquire, Relaxed, |n| (n < CLOSED).then_some(n + 1));
        if joined.is_ok() {
            self.recruit_and_work(seat);
        }
        // The seat is taken before the caller can go on, so that its next call finds it taken.
        let is_seated = self.crew.0.take_seat(seat);
        if joined.is_ok() && self.working.fetch_sub(1, Release) == CLOSED + 1 {
            self.caller.unpark();
        }
        is_seated
    }
}

impl Members {
    fn take_seat(&self, seat: usize) -> bool {
        let place @ Seat::Empty = &mut *self.seats[seat].0.lock() else { return false };
        *place = Seat::Waiting;
        true
    }

    /// Waits a moment in `seat` for another shift, and leaves it empty.
    fn linger(&self, seat: usize) -> Option<Arc<Shift>> {
        let start = Instant::now();
        loop {
            let stays = start.elapsed() < LINGER && self.queued.load(Relaxed) == 0;
            let mut place = self.seats[seat].0.lock();
            match std::mem::take(&mut *place) {
                Seat::Called(shift) => return Some(shift),
                _ if stays => *place = Seat::Waiting,
                _ => return None,
            }
            drop(place);
            thread::yield_now();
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
            crew.for_each(runs.len(), |task| _ = runs[task].fetch_add(1, Relaxed));
            assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
        }
    }

    #[test]
    fn callers_that_follow_each_other_closely_share_the_seats() {
        let crew = on_new_threads();
        let sum_often = || {
            for tasks in 0..300 {
                let sum = AtomicUsize::new(0);
                crew.for_each(tasks, |task| _ = sum.fetch_add(2 * task + 1, Relaxed));
                assert_eq!(sum.into_inner(), tasks * tasks);
            }
        };
        thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(sum_often)));
    }

    #[test]
    #[should_panic = "task 7"]
    fn a_panic_reaches_the_caller() {
        on_new_threads().for_each(100, |task| assert!(task != 7, "task {task}"));
    }
}
