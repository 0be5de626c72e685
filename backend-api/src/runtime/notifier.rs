//! Telling callbacks and futures that work has ended.
//!
//! A watcher thread polls the events that someone waits for, since a driver's own callbacks block
//! their stream and never come after a fault. A second thread runs callbacks, so that one which
//! blocks keeps no future waiting. Both start on first use, sleep while there is nothing to watch,
//! and end with the device. Nothing joins them, so a callback may drop the device.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use super::Event;
use crate::{Device, Result};

/// The pause between polls grows from the first of these to the second: short work is noticed
/// soon, and long work costs few wake-ups.
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_micros(500);

type Action = Box<dyn FnOnce(Result<()>) + Send>;

pub(super) enum Notice {
    /// Ours, and quick: it runs on the watcher.
    Wake(Action),
    /// The user's.
    Callback(Action),
}

type Watch<D> = (Event<D>, Notice);

pub(super) struct Notifier<D: Device> {
    watcher: OnceLock<Sender<Watch<D>>>,
}

impl<D: Device> Notifier<D> {
    pub(super) fn new() -> Self {
        Self { watcher: OnceLock::new() }
    }

    pub(super) fn watch(&self, event: Event<D>, notice: Notice) {
        let watcher = self.watcher.get_or_init(|| spawn("device-events", watch::<D>));
        watcher.send((event, notice)).expect("the watcher outlives its sender");
    }
}

fn spawn<T: Send + 'static>(name: &str, body: fn(Receiver<T>)) -> Sender<T> {
    let (sender, receiver) = channel();
    let thread = thread::Builder::new().name(name.into()).spawn(move || body(receiver));
    thread.expect("the system refused to start a thread");
    sender
}

fn run(action: Action, status: Result<()>) {
    // The panic hook has reported it, and the other notices are still due.
    let _ = catch_unwind(AssertUnwindSafe(|| action(status)));
}

fn watch<D: Device>(requests: Receiver<Watch<D>>) {
    let callbacks = spawn("device-callbacks", |due| {
        due.into_iter().for_each(|(action, status)| run(action, status));
    });
    let mut by_stream = BTreeMap::<u64, VecDeque<Watch<D>>>::new();
    let mut pause = SHORTEST_PAUSE;
    loop {
        // Each event keeps the device alive, so the channel closes only when none is watched.
        let request = if by_stream.is_empty() {
            let Ok(request) = requests.recv() else { return };
            Some(request)
        } else {
            requests.recv_timeout(pause).ok()
        };
        pause = (pause * 5 / 4).min(LONGEST_PAUSE);
        for request in request.into_iter().chain(requests.try_iter()) {
            let (stream, ticket) = request.0.place();
            let queue = by_stream.entry(stream).or_default();
            queue.insert(queue.partition_point(|(event, _)| event.place().1 <= ticket), request);
            pause = SHORTEST_PAUSE;
        }
        by_stream.retain(|_, queue| {
            // A stream's events end in order, so only the first is polled.
            while let Some(status) = queue.front().map(|(event, _)| event.is_complete())
                && status != Ok(false)
                && let Some((_, notice)) = queue.pop_front()
            {
                match (notice, status.map(drop)) {
                    (Notice::Wake(action), status) => run(action, status),
                    (Notice::Callback(action), status) => {
                        callbacks
                            .send((action, status))
                            .expect("callbacks cannot end their thread");
                    }
                }
            }
            !queue.is_empty()
        });
    }
}
