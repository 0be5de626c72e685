//! A right guess at the count saves Where a step, which shows in the allocations that it makes.

use backend_api::prelude::*;

#[test]
fn a_small_dense_input_takes_one_step_and_a_wrong_guess_one_more() -> Result<()> {
    let cpu = backend_cpu::Cpu::new();
    let stream = cpu.default_stream();
    let allocations = |call: &dyn Fn() -> Result<Tensor<i64, _>>| {
        let before = cpu.memory_stats()?.allocations;
        call()?;
        Ok::<_, Error>(cpu.memory_stats()?.allocations - before)
    };
    let (line, square) =
        (stream.upload(&[1_u8; 900], [900])?, stream.upload(&[1_u8; 900], [30, 30])?);
    assert_eq!(allocations(&|| square.argwhere(stream))?, 2);
    assert_eq!(allocations(&|| square.argwhere(stream))?, 1);
    assert_eq!(allocations(&|| square.flatnonzero(stream))?, 1);
    assert_eq!(allocations(&|| line.nonzero(stream))?, 1);
    // Where its second column starts depends on the count, so it takes scratch.
    assert_eq!(allocations(&|| square.nonzero(stream))?, 2);
    Ok(())
}
