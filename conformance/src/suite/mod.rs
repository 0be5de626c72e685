//! The tests, each generic over the backend.

use backend_api::prelude::*;

use crate::model::Array;
use crate::{Context, Outcome};

type Entry<D> = (&'static str, fn(&Context<D>) -> Outcome);

/// Defines a module's `tests`, which names each function after its module. `name: property` stands
/// for one test of the property on each [`Class`](crate::model::strategy::Class).
macro_rules! tests {
    ($module:ident: $($test:ident),* $(; each class: $($property:ident),*)?) => {
        pub(super) fn tests<D: Backend>() -> Vec<super::Entry<D>> {
            vec![
                $($(
                    tests!(@ $module $property small Small),
                    tests!(@ $module $property at_boundaries Boundaries),
                    tests!(@ $module $property large Large),
                    tests!(@ $module $property transposed Transposed),
                    tests!(@ $module $property with_many_axes ManyAxes),
                )*)?
                $((concat!(stringify!($module), "::", stringify!($test)), $test),)*
            ]
        }
    };
    (@ $module:ident $property:ident $label:ident $class:ident) => {(
        concat!(stringify!($module), "::", stringify!($property), "::", stringify!($label)),
        |context| $property(context, $crate::model::strategy::Class::$class),
    )};
}

/// As `match_dtype!`, over the index types.
macro_rules! match_index {
    ($dtype:expr, $I:ident => $body:expr) => {
        match_index!($dtype, $I => $body; I32 i32, I64 i64, U32 u32, U64 u64)
    };
    ($dtype:expr, $I:ident => $body:expr; $($variant:ident $type:ty),*) => {
        match $dtype {
            $(DType::$variant => {
                type $I = $type;
                $body
            })*
            other => unreachable!("{other} is not among the types of this test"),
        }
    };
}

mod coordinates;
mod devices;
mod events;
mod feeds;
mod grad;
mod hook;
mod large;
mod literals;
mod memory;
mod ordering;
mod predicates;
mod programs;
mod rows;
mod tile;
mod transfers;
mod views;

pub(crate) fn all<D: Backend>() -> Vec<Entry<D>> {
    let modules = [
        transfers::tests,
        views::tests,
        tile::tests,
        grad::tests,
        coordinates::tests,
        predicates::tests,
        rows::tests,
        literals::tests,
        feeds::tests,
        devices::tests,
        memory::tests,
        events::tests,
        ordering::tests,
        hook::tests,
        programs::tests,
        large::tests,
    ];
    modules.into_iter().flat_map(|tests| tests()).collect()
}

fn download<T: Element, D: TransferManager>(
    stream: &StreamHandle<D>,
    view: &impl AsView<T, D>,
) -> Result<Array> {
    Ok(Array::of(&stream.download(view)?, view.shape()))
}

/// `len` numbers from `first` up.
fn counting(first: u32, len: usize) -> Vec<u32> {
    (first..).take(len).collect()
}

fn in_use<D: Device>(device: &D) -> Result<usize> {
    Ok(device.memory_stats()?.in_use_bytes)
}

/// Runs `body` on `count` threads at once.
fn on_threads(count: usize, body: impl Fn(usize) -> Outcome + Sync) -> Outcome {
    std::thread::scope(|scope| {
        let body = &body;
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || body(index))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a test's thread panicked"))
    })
}
