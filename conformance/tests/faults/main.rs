//! The suite catches each kind of fault, and the shared code survives each failed allocation.

mod backend;
mod operations;
mod waits;

use std::sync::atomic::Ordering::Relaxed;

use backend::{Fault, Faulty};
use backend_api::prelude::*;
use backend_api::{ArgArray, Wait};
use conformance::{Config, Outcome, Stop, Subject};

/// The outcome of the suite's test called `name`, with the settings of a default run.
fn run(name: &str, fault: Fault) -> Outcome {
    let tests = Subject::opened_by("faulty", move |options| Faulty::new(fault, options)).tests();
    let test = tests.into_iter().find(|test| test.name == format!("faulty::{name}"));
    test.expect("the suite has this test").run(&Config::default())
}

macro_rules! caught {
    ($($test:ident: $fault:ident by $name:literal,)*) => {$(
        #[test]
        fn $test() {
            run($name, Fault::None).expect("the test passes without the fault");
            let Err(Stop::Failed(report)) = run($name, Fault::$fault) else { panic!("it was missed") };
            println!("{report}");
            assert!(report.contains("\nshrunk case: ") && report.contains("--seed 1 --cases 64 --exact"));
        }
    )*};
}

caught! {
    a_dropped_tail_is_caught: DroppedTail by "coordinates::match_the_oracle::at_boundaries",
    rows_out_of_order_are_caught: RowsOutOfOrder by "coordinates::match_the_oracle::at_boundaries",
    counting_negative_zero_is_caught: NegativeZeroCounted by "coordinates::match_the_oracle::at_boundaries",
    flushed_subnormals_are_caught: SubnormalsFlushed by "coordinates::match_the_oracle::at_boundaries",
    an_ignored_imaginary_part_is_caught: ImaginaryPartIgnored by "coordinates::match_the_oracle::at_boundaries",
    a_zero_multiple_taken_as_one_is_caught: ZeroMultipleAsOne by "grad::matches_the_oracle::small",
    ignored_strides_are_caught: IgnoredStrides by "views::any_chain_of_rearrangements_matches_the_oracle",
    unwritten_output_is_caught: UnwrittenOutput by "tile::matches_the_oracle::at_boundaries",
    a_missing_wait_is_caught: MissingWait by "programs::random_programs_match_a_sequential_model",
    early_reuse_of_memory_is_caught: EarlyReuse by "programs::random_programs_match_a_sequential_model",
    a_wrong_tuple_table_is_caught: WrongTupleTable by "literals::any_tree_goes_and_comes_back_in_any_layouts",
    a_lost_feed_item_is_caught: LostFeedItem by "feeds::a_feed_is_a_bounded_queue",
}

/// Every call that allocates, on two streams. It gives what it downloads.
fn mixed_program(device: &Faulty) -> Result<Vec<Vec<f32>>> {
    let (a, b) = (device.default_stream(), &device.new_stream()?);
    let input = a.upload(&[0.0, 1.0, 2.0, 0.0, 3.0, 0.0], [2, 3])?;
    let mut tiled = input.tile(b, [2, 2])?;
    let hits = tiled.select(a, Predicate::gt(1.0))?;
    let values = hits.gather(b, &tiled)?;
    hits.scatter(a, &values.view().flip(0)?, &mut tiled)?;
    assert_eq!(b.download(&input.argwhere::<i32>(a)?)?, [0, 1, 0, 2, 1, 1]);
    assert_eq!(a.download(&hits.limit(1).nonzero(b, 0_u64)?)?, [0, 2]);
    assert_eq!(a.download(&hits.offsets::<i64>(a, 1)?)?, [0, 2, 4, 6, 8]);
    let (zeros, _upload) = b.upload_async(b.pinned::<f32>(4)?, [4])?;
    a.upload_into(&[5.0; 2], &mut a.copy_from(&zeros.view().flip(0)?)?.view_mut().step(0, 2)?)?;
    ArgArray::<u8, _>::new(a, &[0; 9])?;
    let tuple = Literal::tuple([vec![4.0_f32].into(), Literal::scalar(true)])?;
    a.upload_literal_into(&tuple, &mut b.zeros_shaped(&tuple.shape())?)?;
    device.outfeed().send(a.upload_literal(&tuple)?)?;
    Ok(vec![
        device.outfeed_literal(&tuple.shape(), Wait::Never)?.get(&[0])?.to_vec()?,
        a.download(&tiled.tile_grad(b, [2, 3])?.view().permute([1, 0])?)?,
        b.download_async(&values.view().step(0, 3)?)?.wait()?.to_vec(),
    ])
}

#[test]
fn each_allocation_can_fail_with_an_error_and_no_leak() -> Result<()> {
    let device = Faulty::new(Fault::None, &Options::default())?;
    let expected = [vec![4.0], vec![0.0, 0.0, 4.0, 8.0, 12.0, 0.0], vec![2.0, 3.0, 3.0]];
    assert_eq!(mixed_program(&device)?, expected);
    let allocations = usize::MAX - device.allocations_left.load(Relaxed);
    assert!(allocations >= 20, "the program makes {allocations} allocations");
    for allowed in 0..allocations {
        device.allocations_left.store(allowed, Relaxed);
        let outcome = mixed_program(&device);
        assert!(
            matches!(outcome, Err(Error::OutOfMemory { .. } | Error::OutOfHostMemory { .. })),
            "{outcome:?}"
        );
        device.synchronize()?;
        let stats = device.memory_stats()?;
        assert_eq!((stats.in_use_bytes, stats.reserved_bytes), (0, 0));
        device.allocations_left.store(usize::MAX, Relaxed);
        assert_eq!(mixed_program(&device)?, expected);
    }
    Ok(())
}
