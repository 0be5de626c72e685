//! A detector's last step: threshold the scores, and keep each hit's box and class.

use backend_api::prelude::*;

const BOXES: usize = 8400;
const CLASSES: usize = 80;

/// The `[count, 2]` pairs of box and class that score above `threshold`, and their `[count, 4]` boxes.
fn detect<D: Supports<f32>>(
    stream: &StreamHandle<D>,
    scores: &Tensor<f32, D>,
    boxes: &Tensor<f32, D>,
    threshold: f32,
) -> Result<(Tensor<i32, D>, Tensor<f32, D>)> {
    let hits = scores.select(stream, Predicate::gt(threshold))?;
    // The axis of size 1 broadcasts: every class of a box gathers the same four numbers.
    let box_of_each_score = boxes.view().reshape([BOXES, 1, 4])?;
    Ok((hits.argwhere(stream)?, hits.gather(stream, &box_of_each_score)?))
}

#[cfg_attr(test, test)]
fn main() -> anyhow::Result<()> {
    let device = examples::open()?;
    let stream = device.default_stream();
    let mut scores = vec![0.01; BOXES * CLASSES];
    scores[3 * CLASSES + 16] = 0.9;
    scores[8000 * CLASSES + 2] = 0.6;
    let boxes: Vec<_> = (0..4 * BOXES).map(|i| i as f32).collect();

    let scores = stream.upload(&scores, [BOXES, CLASSES])?;
    let (pairs, boxes) = detect(stream, &scores, &stream.upload(&boxes, [BOXES, 4])?, 0.25)?;

    let (pairs, boxes) = (stream.download(&pairs)?, stream.download(&boxes)?);
    for (pair, corners) in pairs.chunks(2).zip(boxes.chunks(4)) {
        println!("box {} at {corners:?} is of class {}", pair[0], pair[1]);
    }
    assert_eq!(pairs, [3, 16, 8000, 2]);
    assert_eq!(boxes, [12.0, 13.0, 14.0, 15.0, 32000.0, 32001.0, 32002.0, 32003.0]);
    Ok(())
}
