//! What the backend does to its process, and what needs a process of its own.

use std::process::{Command, ExitCode};
use std::time::Duration;

use backend_api::prelude::*;
use backend_cuda::Cuda;
use clap::ValueEnum;
use conformance::{Context, Outcome, Stop, check, check_eq, check_err};

use super::probes::{launch, linger, stall, stall_for_long};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Child {
    CountCards,
    Fault,
    FaultWithSyncEveryOp,
    ExitWithWorkQueued,
}

impl Child {
    pub(crate) fn play(self) -> ExitCode {
        let outcome = match self {
            Self::CountCards => {
                Cuda::list("").map(|cards| println!("{}", cards.len())).map_err(Stop::from)
            }
            Self::Fault => fault(),
            Self::FaultWithSyncEveryOp => fault_with_sync_every_op(),
            Self::ExitWithWorkQueued => exit_with_work_queued(),
        };
        outcome
            .map_err(|stop| eprintln!("{stop:?}"))
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
    }

    /// Runs it, and returns what it printed.
    fn run(self, variables: &[(&str, &str)]) -> Outcome<String> {
        let name = self.to_possible_value().expect("every part has a name");
        let mut command = Command::new(std::env::current_exe()?);
        let output =
            command.args(["--child", name.get_name()]).envs(variables.iter().copied()).output()?;
        check!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        Ok(String::from_utf8(output.stdout)?.trim().into())
    }
}

fn queue_fault(stream: &StreamHandle<Cuda>) -> Result<()> {
    // SAFETY: the kernel takes nothing, and touches no memory.
    unsafe { stream.launch([], [], |l| launch(l.stream, c"fault", &mut [])) }
}

fn fault() -> Outcome {
    let gpu = Cuda::open(0)?;
    let (stream, (sender, receiver)) = (gpu.default_stream(), std::sync::mpsc::channel());
    let tensor = stream.upload(&[1, 0, 1], [3])?;
    // Loading a kernel or pinning memory would wait for the stall, so the calls are made once first.
    tensor.select(stream, Predicate::Nonzero)?.count()?;
    stream.download_async(&tensor)?.wait()?;
    stall(stream, Duration::from_millis(300))?;
    queue_fault(stream)?;
    let (selection, download, event) = (
        tensor.select(stream, Predicate::Nonzero)?,
        stream.download_async(&tensor)?,
        stream.record()?,
    );
    event.on_complete(move |status| _ = sender.send(status));
    let (counted, awaited) = std::thread::scope(|scope| {
        let counting = scope.spawn(|| selection.count());
        let awaited = pollster::block_on(download);
        (counting.join().expect("counting does not panic"), awaited)
    });
    for status in [
        counted.map(drop),
        awaited.map(drop),
        receiver.recv()?,
        event.wait(),
        gpu.synchronize(),
        stream.download(&tensor).map(drop),
    ] {
        check_err!(status, Error::Backend { .. });
    }
    Ok(())
}

fn fault_with_sync_every_op() -> Outcome {
    let gpu = Cuda::open_with(0, &Options { sync_every_op: true, ..Options::default() })?;
    check_err!(queue_fault(gpu.default_stream()), Error::Backend { .. });
    Ok(())
}

fn exit_with_work_queued() -> Outcome {
    let gpu = Cuda::open(0)?;
    let stream = gpu.default_stream();
    (0..100).try_for_each(|_| linger(stream))?;
    let _upload = stream.upload_async(stream.pinned::<u8>(100)?, [100])?;
    stream.record()?.on_complete(drop);
    std::process::exit(0)
}

pub(super) fn a_fault_reaches_every_waiter(_: &Context<Cuda>) -> Outcome {
    // The waiters must be queued before the fault, which blocking launches would not allow.
    Child::Fault
        .run(&[("CUDA_LAUNCH_BLOCKING", "0")])
        .and(Child::FaultWithSyncEveryOp.run(&[]))
        .map(drop)
}

pub(super) fn a_process_can_exit_with_work_queued(_: &Context<Cuda>) -> Outcome {
    Child::ExitWithWorkQueued.run(&[]).map(drop)
}

pub(super) fn the_driver_decides_which_cards_are_visible(context: &Context<Cuda>) -> Outcome {
    let hex: String =
        context.device.info().uuid.iter().flatten().map(|byte| format!("{byte:02x}")).collect();
    let uuid =
        format!("GPU-{}", [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-"));
    check_eq!(Child::CountCards.run(&[("CUDA_VISIBLE_DEVICES", &uuid)])?, "1");
    check_eq!(Child::CountCards.run(&[("CUDA_VISIBLE_DEVICES", "")])?, "0");
    Ok(())
}

pub(super) fn the_card_is_described(context: &Context<Cuda>) -> Outcome {
    let info = context.device.info();
    check!(
        info.platform == Cuda::PLATFORM
            && info.compute_capability >= Some((7, 0))
            && info.unsupported.is_none()
    );
    check!(
        info.pci_address.as_ref().is_some_and(|address| address.split([':', '.']).count() == 4),
        "{info:?}"
    );
    Ok(())
}

pub(super) fn memory_that_the_card_lacks_is_an_error(context: &Context<Cuda>) -> Outcome {
    // This is within the limit, but the context takes some of the card.
    let (stream, all) = (context.stream(), context.device.info().memory_bytes);
    check_err!(Scratch::new(stream, all), Error::OutOfMemory { requested_bytes, .. } if requested_bytes == all);
    check_eq!(stream.download(&stream.upload(&[1, 2], [2])?.tile(stream, [2])?)?, [1, 2, 1, 2]);
    Ok(())
}

pub(super) fn no_thread_spins_while_the_card_is_idle(context: &Context<Cuda>) -> Outcome {
    const WINDOW: Duration = Duration::from_millis(400);
    let stream = context.stream();
    stream.upload(&vec![1_u8; 16 << 20], [16 << 20])?.count_nonzero(stream)?;
    pollster::block_on(stall_for_long(stream)?.into_future())?;
    let start = cpu_time::ProcessTime::now();
    std::thread::sleep(WINDOW);
    check!(start.elapsed() < WINDOW / 4, "the process ran for {:?}", start.elapsed());
    Ok(())
}

pub(super) fn staging_is_bounded_and_absent_until_needed(context: &Context<Cuda>) -> Outcome {
    if context.config.checked_memory {
        return Err(Stop::Skipped("the checker's own memory would be counted".into()));
    }
    let resident = || memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem);
    let (values, before) = (vec![1_u8; 512 << 20], resident());
    let gpu = context.open(|options| options.threads = 16)?;
    let mut tensors =
        (0..8).map(|_| gpu.default_stream().zeros([values.len()])).collect::<Result<Vec<_>>>()?;
    let opened = resident();
    check!(opened < before + (32 << 20), "opening took {} bytes", opened - before);
    std::thread::scope(|scope| {
        let copies: Vec<_> = tensors
            .iter_mut()
            .map(|tensor| scope.spawn(|| gpu.new_stream()?.upload_into(&values, tensor)))
            .collect();
        copies.into_iter().try_for_each(|copy| copy.join().expect("uploading does not panic"))
    })?;
    check!(resident() < opened + (128 << 20), "staging took {} bytes", resident() - opened);
    Ok(())
}
