//! Expert routing: group the tokens by the experts that they chose, with no wait for the host.

use backend_api::prelude::*;

/// The rows of `tokens` `[T, width]` in the order of their experts, once for each of the `choices`
/// `[T, k]`, and where each expert's rows start. `experts` holds the ids.
fn route<D: Supports<i32> + Supports<f32>>(
    stream: &StreamHandle<D>,
    tokens: &Tensor<f32, D>,
    choices: &Tensor<i32, D>,
    experts: &Tensor<i32, D>,
) -> Result<(Tensor<f32, D>, Tensor<i32, D>)> {
    // One selection of shape [experts, T, k] compares every choice with every expert.
    let each_expert = experts.view().reshape([experts.len(), 1, 1])?;
    let chosen = choices.select(stream, Predicate::eq(each_expert))?;
    // Each choice is one hit, so the number of rows is known beforehand.
    let chosen = chosen.limit(choices.len());
    let rows = tokens.view().reshape([1, tokens.shape()[0], 1, tokens.shape()[1]])?;
    Ok((chosen.gather(stream, &rows, 0.0)?, chosen.offsets(stream, 1)?))
}

#[cfg_attr(test, test)]
fn main() -> anyhow::Result<()> {
    let device = examples::open()?;
    let stream = device.default_stream();
    let tokens = stream.upload(&[0.0, 0.5, 1.0, 1.5, 2.0, 2.5], [3, 2])?;
    let choices = stream.upload(&[3, 0, 1, 3, 0, 3], [3, 2])?;

    let (rows, offsets) = route(stream, &tokens, &choices, &stream.upload(&[0, 1, 2, 3], [4])?)?;

    let (rows, offsets) = (stream.download(&rows)?, stream.download(&offsets)?);
    for (expert, ends) in offsets.windows(2).enumerate() {
        println!("expert {expert}: {:?}", &rows.as_chunks::<2>().0[ends[0] as _..ends[1] as _]);
    }
    assert_eq!(offsets, [0, 2, 3, 3, 6]);
    assert_eq!(rows, [0.0, 0.5, 2.0, 2.5, 1.0, 1.5, 0.0, 0.5, 1.0, 1.5, 2.0, 2.5]);
    Ok(())
}
