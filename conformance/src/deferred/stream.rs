//! Queues of closures, and the scheduler that runs them when someone waits.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use backend_api::backend::RawEvent;
use backend_api::{Result, Stream};
use parking_lot::Mutex;

/// Runs the streams of one device, one task at a time.
pub struct Scheduler(Mutex<Queues>);

struct Queues {
    /// The streams that have work, by id.
    busy: Vec<(u64, VecDeque<Task>)>,
    next_id: u64,
    random: fastrand::Rng,
}

enum Task {
    Run(Box<dyn FnOnce() + Send>),
    WaitFor(Arc<OnceLock<Instant>>),
}

impl Scheduler {
    /// A scheduler whose choices follow from `seed`.
    pub fn new(seed: u64) -> Self {
        Self(Mutex::new(Queues {
            busy: Vec::new(),
            next_id: 0,
            random: fastrand::Rng::with_seed(seed),
        }))
    }

    /// Lets one stream that is ready run a few tasks, so that it can get well ahead of the others.
    fn step(&self) {
        let Queues { busy, random, .. } = &mut *self.0.lock();
        let is_ready = |task: &Task| !matches!(task, Task::WaitFor(event) if event.get().is_none());
        let ready: Vec<_> = (0..busy.len()).filter(|&i| is_ready(&busy[i].1[0])).collect();
        let Some(index) = random.choice(ready) else { return };
        for _ in 0..random.usize(1..=12) {
            if let Some(Task::Run(work)) = busy[index].1.pop_front_if(|task| is_ready(task)) {
                work();
            }
        }
        busy.retain(|(_, tasks)| !tasks.is_empty());
    }
}

/// The stream of [`Deferred`](super::Deferred).
pub struct DeferredStream {
    id: u64,
    scheduler: Arc<Scheduler>,
}

/// The event of [`Deferred`](super::Deferred).
pub struct DeferredEvent {
    reached: Arc<OnceLock<Instant>>,
    scheduler: Arc<Scheduler>,
}

impl DeferredStream {
    /// A new stream of `scheduler`.
    pub fn new(scheduler: &Arc<Scheduler>) -> Self {
        let mut queues = scheduler.0.lock();
        queues.next_id += 1;
        Self { id: queues.next_id, scheduler: Arc::clone(scheduler) }
    }

    /// Queues `work`, which must not call the device. This is how kernels are launched.
    pub fn queue(&self, work: impl FnOnce() + Send + 'static) {
        self.push(Task::Run(Box::new(work)));
    }

    fn push(&self, task: Task) {
        let busy = &mut self.scheduler.0.lock().busy;
        match busy.iter_mut().find(|(id, _)| *id == self.id) {
            Some((_, tasks)) => tasks.push_back(task),
            None => busy.push((self.id, [task].into())),
        }
    }
}

// SAFETY: each stream's tasks run in order, and `drop` waits for them.
unsafe impl Stream for DeferredStream {
    const QUEUED: bool = true;
    type Event = DeferredEvent;

    fn record(&self, _timed: bool) -> Result<DeferredEvent> {
        let event =
            DeferredEvent { reached: Arc::default(), scheduler: Arc::clone(&self.scheduler) };
        let reached = Arc::clone(&event.reached);
        self.queue(move || _ = reached.set(Instant::now()));
        Ok(event)
    }

    fn wait(&self, event: &DeferredEvent) -> Result<()> {
        if !Arc::ptr_eq(&self.scheduler, &event.scheduler) {
            // Nothing would run the other device's work while this one waited for it.
            return event.wait();
        }
        self.push(Task::WaitFor(Arc::clone(&event.reached)));
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        self.record(false)?.wait()
    }
}

impl Drop for DeferredStream {
    fn drop(&mut self) {
        self.synchronize().expect("deferred work cannot fail");
    }
}

// SAFETY: the time is set by a task behind the work, and `OnceLock` publishes that work's effects.
unsafe impl RawEvent for DeferredEvent {
    fn is_complete(&self) -> Result<bool> {
        if self.reached.get().is_none() {
            self.scheduler.step();
        }
        Ok(self.reached.get().is_some())
    }

    fn wait(&self) -> Result<()> {
        while !self.is_complete()? {}
        Ok(())
    }

    fn duration_since(&self, start: &Self) -> Result<Duration> {
        Ok(self.reached.wait().saturating_duration_since(*start.reached.wait()))
    }
}
