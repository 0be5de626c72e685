//! The tests that only CUDA has.

mod interop;
mod probes;
mod process;

use std::collections::BTreeSet;
use std::sync::Mutex;

use backend_api::Device;
use backend_cuda::Cuda;
use conformance::{Subject, Test};
pub(crate) use process::Child;
use tracing::span::{Attributes, Id};
use tracing::subscriber::Interest;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Pairs each test with its name.
macro_rules! named {
    ($($module:ident::$test:ident),* $(,)?) => {
        [$((concat!(stringify!($module), "::", stringify!($test)), $module::$test as _)),*]
    };
}

pub(crate) fn tests(gpu: &Cuda) -> Vec<Test> {
    println!("testing {}", gpu.info());
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(KernelCounter))
        .expect("this is the only subscriber");
    let mut subject = Subject::new("cuda");
    subject.linger = probes::linger;
    let own = named![
        probes::a_kernel_walks_a_nested_table_with_an_argument_array,
        probes::limited_results_and_pinned_copies_never_wait,
        probes::a_consumer_waits_for_its_own_upload_alone,
        interop::a_captured_graph_replays_on_changed_input,
        interop::a_capture_is_not_disturbed_and_takes_no_work_unasked,
        interop::borrowed_slices_are_ordered_with_their_own_stream,
        interop::another_context_is_left_current_and_refused,
        process::the_card_is_described,
        process::memory_that_the_card_lacks_is_an_error,
        process::no_thread_spins_while_the_card_is_idle,
        process::staging_is_bounded_and_absent_until_needed,
        process::the_driver_decides_which_cards_are_visible,
        process::a_fault_reaches_every_waiter,
        process::a_process_can_exit_with_work_queued,
    ];
    subject.tests().into_iter().chain(own.map(|(name, body)| subject.test(name, body))).collect()
}

static LOADED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Says how many of the kernels the tests have launched.
pub(crate) fn report_kernels() {
    let launched = LOADED.lock().map_or(0, |loaded| loaded.len());
    println!("launched {launched} of {} kernels", kernels::MODULE_COUNT);
}

/// Notes each kernel as it is loaded, at its first launch.
struct KernelCounter;

impl<S: tracing::Subscriber> Layer<S> for KernelCounter {
    fn register_callsite(&self, site: &'static tracing::Metadata<'static>) -> Interest {
        if site.name() == "load_kernel" { Interest::always() } else { Interest::never() }
    }

    fn on_new_span(&self, span: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        LOADED.lock().expect("nothing panics here").insert(span.values().to_string());
    }
}
