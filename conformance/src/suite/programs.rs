//! Random programs of operations, drops and waits over several streams, against a sequential model.

use backend_api::prelude::*;
use backend_api::{MemoryLimit, Transfer};
use proptest::collection::vec;
use proptest::prelude::*;

use super::{counting, in_use};
use crate::{Context, Outcome, Stop, check, check_eq};

tests!(programs:
    random_programs_match_a_sequential_model,
    under_any_limit_each_call_works_or_is_out_of_memory,
    a_million_operations_leave_nothing_behind
);

const LEN: usize = 512;
const SLOTS: usize = 4;
const STREAMS: usize = 3;

/// One call on `stream`, which reads slot `from` and writes slot `to` as far as it needs them.
#[derive(Clone, Copy, Debug)]
struct Step {
    action: Action,
    stream: usize,
    from: usize,
    to: usize,
}

macro_rules! actions {
    ($($action:ident)*) => {
        #[derive(Clone, Copy, Debug)]
        enum Action {
            $($action),*
        }

        const ACTIONS: &[Action] = &[$(Action::$action),*];
    };
}
actions! {
    Download Upload Reverse ReverseInPlace Overwrite Drop FindLarge Compact UploadPinned
    DownloadPinned Copy WaitForStream Synchronize Linger
}

/// Some memory, and what it should hold.
type Modelled<T> = (T, Vec<u32>);

struct Machine<'a, D: Backend> {
    context: &'a Context<D>,
    streams: Vec<StreamHandle<D>>,
    slots: [Option<Modelled<Tensor<u32, D>>>; SLOTS],
    downloads: Vec<Modelled<Transfer<u32, D>>>,
    fresh: u32,
}

impl<'a, D: Backend> Machine<'a, D> {
    fn new(context: &'a Context<D>, device: &D) -> Result<Self> {
        let streams = (0..STREAMS).map(|_| device.new_stream()).collect::<Result<_>>()?;
        Ok(Self { context, streams, slots: Default::default(), downloads: Vec::new(), fresh: 0 })
    }

    /// Makes the call. `Ok(false)` means that it gave a wrong result.
    fn run(&mut self, Step { action, stream, from, to }: Step) -> Result<bool> {
        let (other, stream) = (&self.streams[from % STREAMS], &self.streams[stream]);
        self.fresh += 1;
        let fresh = counting(self.fresh % 400, LEN);
        let reversed = |values: &[u32]| values.iter().rev().copied().collect::<Vec<_>>();
        let result = match (action, &self.slots[from]) {
            (Action::Linger, _) => return self.context.linger(stream).map(|()| true),
            (Action::Synchronize, _) => return stream.synchronize().map(|()| true),
            (Action::WaitForStream, _) => return stream.wait(&other.record()?).map(|()| true),
            (Action::Drop, _) => None,
            (Action::UploadPinned, _) => {
                let mut pinned = stream.pinned(LEN)?;
                pinned.copy_from_slice(&fresh);
                Some((stream.upload_async(pinned, [LEN])?.0, fresh))
            }
            (Action::Upload, _) | (_, None) => Some((stream.upload(&fresh, [LEN])?, fresh)),
            (Action::Download, Some((tensor, model))) => {
                return Ok(stream.download(tensor)? == *model);
            }
            (Action::DownloadPinned, Some((tensor, model))) => {
                self.downloads.push((stream.download_async(tensor)?, model.clone()));
                return Ok(true);
            }
            (Action::Copy, Some((tensor, model))) => {
                Some((stream.copy_from(tensor)?, model.clone()))
            }
            (Action::Reverse, Some((tensor, model))) => {
                Some((tensor.view().flip(0)?.tile(stream, [])?, reversed(model)))
            }
            (Action::FindLarge, Some((tensor, model))) => {
                let hits =
                    (0..).zip(model).filter(|&(_, &value)| value > 450).map(|(index, _)| index);
                let found =
                    tensor.select(stream, Predicate::gt(450))?.limit(LEN).flatnonzero(other, 9)?;
                Some((found, hits.chain(std::iter::repeat(9)).take(LEN).collect()))
            }
            (Action::Compact, Some((tensor, model))) => {
                let expected: Vec<_> = (0..)
                    .zip(model)
                    .filter(|&(_, &value)| value != 0)
                    .map(|(index, _)| index)
                    .collect();
                return Ok(other.download(&tensor.flatnonzero::<u32>(stream)?)? == expected);
            }
            (Action::Overwrite | Action::ReverseInPlace, Some(_)) => {
                let Some((mut tensor, mut model)) = self.slots[to].take() else { return Ok(true) };
                let written = match (action, &self.slots[from]) {
                    (Action::ReverseInPlace, Some((source, values))) => source
                        .tile_into(stream, [], &mut tensor.view_mut().flip(0)?)
                        .map(|()| model = reversed(values)),
                    _ => stream.upload_into(&fresh, &mut tensor).map(|()| model = fresh),
                };
                self.slots[to] = Some((tensor, model));
                return written.map(|()| true);
            }
        };
        self.slots[to] = result;
        Ok(true)
    }

    fn check_downloads(&mut self) -> Outcome {
        for (download, model) in self.downloads.drain(..) {
            check!(*download.wait()? == model);
        }
        Ok(())
    }

    fn finish(mut self, device: &D) -> Outcome {
        for (slot, (tensor, model)) in self.slots.iter().flatten().enumerate() {
            check!(self.streams[slot % STREAMS].download(tensor)? == *model);
        }
        self.check_downloads()?;
        drop(self);
        check_eq!(in_use(device)?, 0);
        Ok(())
    }
}

fn program() -> impl Strategy<Value = Vec<Step>> {
    let step = (proptest::sample::select(ACTIONS), 0..STREAMS, 0..SLOTS, 0..SLOTS);
    vec(step.prop_map(|(action, stream, from, to)| Step { action, stream, from, to }), 0..80)
}

fn random_programs_match_a_sequential_model<D: Backend>(context: &Context<D>) -> Outcome {
    context.for_all(program(), |steps| {
        let device = context.open(|_| {})?;
        let mut machine = Machine::new(context, &device)?;
        for &step in steps {
            check!(machine.run(step)?, "{step:?}");
        }
        machine.finish(&device)
    })
}

fn under_any_limit_each_call_works_or_is_out_of_memory<D: Backend>(
    context: &Context<D>,
) -> Outcome {
    context.for_all((0..30 * LEN, program()), |(limit, steps)| {
        let device = context.open(|options| options.memory_limit = MemoryLimit::Bytes(*limit))?;
        let mut machine = Machine::new(context, &device)?;
        for &step in steps {
            let outcome = machine.run(step);
            check!(
                matches!(outcome, Ok(true) | Err(Error::OutOfMemory { .. })),
                "{step:?} gave {outcome:?}"
            );
        }
        check!(device.memory_stats()?.peak_bytes <= *limit);
        machine.finish(&device)
    })
}

fn a_million_operations_leave_nothing_behind<D: Backend>(context: &Context<D>) -> Outcome {
    let mut random = fastrand::Rng::with_seed(context.config.seed);
    let mut machine = Machine::new(context, &context.device)?;
    let mut resident = Vec::new();
    for _ in 0..10 {
        for turn in 0..context.repetitions(100_000) {
            let action = ACTIONS[random.usize(..ACTIONS.len() - 1)];
            let step = Step {
                action,
                stream: random.usize(..STREAMS),
                from: random.usize(..SLOTS),
                to: random.usize(..SLOTS),
            };
            check!(machine.run(step)?, "{step:?}");
            if turn % 100 == 99 {
                machine.check_downloads()?;
            }
        }
        // Caches and staging memory grow to their bounds at their own pace.
        context.device.trim()?;
        resident.push(memory_stats::memory_stats().map(|stats| stats.physical_mem));
    }
    machine.finish(&context.device)?;
    let Some((early, late)) = resident[1].zip(resident[9]) else {
        return Err(Stop::Skipped("this system does not tell the process's memory".into()));
    };
    check!(
        context.config.checked_memory || late < early + (4 << 20),
        "it grew from {early} to {late} bytes"
    );
    Ok(())
}
