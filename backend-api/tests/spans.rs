//! Operations, transfers and allocations show as `tracing` spans.

use std::sync::mpsc::{Sender, channel};

use backend_api::prelude::*;
use tracing::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

struct Recorder(Sender<String>);

impl<S: tracing::Subscriber> Layer<S> for Recorder {
    fn on_new_span(&self, span: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        self.0.send(format!("{} {}", span.metadata().name(), span.values())).unwrap();
    }
}

#[test]
fn each_call_has_a_span_with_its_operands() -> Result<()> {
    let (sender, spans) = channel();
    let _recording =
        tracing::subscriber::set_default(tracing_subscriber::registry().with(Recorder(sender)));
    let cpu = backend_cpu::Cpu::new();
    let stream = cpu.default_stream();
    let tiled = stream.upload(&[1.0_f32; 3], [3])?.tile(stream, [2])?;
    stream.download(&tiled.select(stream, Predicate::Nonzero)?.argwhere::<i64>(stream)?)?;
    tiled.count_nonzero(stream)?;

    let spans: Vec<_> = spans.try_iter().collect();
    for (name, detail) in [
        ("allocate", "12"),
        ("upload", "12"),
        ("tile", "f32[3]"),
        ("select", "f32[6]"),
        ("find", "f32[6]"),
        ("write", "i64[6, 1]"),
        ("download", "48"),
        ("free", "48"),
    ] {
        assert!(
            spans.iter().any(|span| span.starts_with(name) && span.contains(detail)),
            "{name} in {spans:#?}"
        );
    }
    Ok(())
}
