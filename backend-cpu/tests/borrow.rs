//! Borrowing host memory in place.

use backend_api::prelude::*;
use backend_cpu::Cpu;

#[test]
fn a_layout_must_stay_inside_its_slice() -> Result<()> {
    let (cpu, values) = (Cpu::new(), [1, 2, 3, 4, 5, 6]);
    let turned = cpu.view(&values, Layout::new([3, 2], [-1, 3], 2)?)?;
    assert_eq!(cpu.default_stream().download(&turned)?, [3, 6, 2, 5, 1, 4]);
    for (offset, first, last) in [(1, -1, 4), (3, 1, 6)] {
        let refused = cpu.view(&values, Layout::new([3, 2], [-1, 3], offset)?);
        assert_eq!(refused.err(), Some(Error::OutOfBounds { first, last, len: 6 }));
    }
    assert!(cpu.view(&values[..0], Layout::new([0, 9], [isize::MIN, 5], 100)?)?.is_empty());
    assert!(matches!(Layout::new([2, 2], [1], 0), Err(Error::BadStrides { .. })));
    assert!(
        Layout::new([2], [isize::MAX], 0).is_ok() && Layout::new([2], [isize::MAX], 1).is_err()
    );
    Ok(())
}

#[test]
fn a_layout_that_overlaps_itself_cannot_be_written() -> Result<()> {
    let (cpu, mut values) = (Cpu::new(), [0_u8; 20]);
    for strides in [[0, 1], [2, 1], [1, 1], [-2, 1], [3, 0], [4, 2]] {
        let refused = cpu.view_mut(&mut values, Layout::new([2, 3], strides, 4)?);
        assert!(matches!(refused, Err(Error::Overlapping { .. })), "{strides:?}");
    }
    for strides in [[3, 1], [1, 2], [-3, 1], [5, 2]] {
        cpu.view_mut(&mut values, Layout::new([2, 3], strides, 4)?)?;
    }
    cpu.view_mut(&mut values, Layout::new([1, 3], [0, 1], 0)?).map(drop)
}

#[test]
fn complex_numbers_need_only_their_own_alignment() -> Result<()> {
    let (cpu, mut floats) = (Cpu::new(), vec![0.0_f32; 402]);
    floats[2 * 150 + 2] = 1.0;
    let complex: &[Complex32] = bytemuck::cast_slice(&floats[1..401]);
    let hits = cpu.view(complex, [200])?.flatnonzero::<i32>(cpu.default_stream())?;
    assert_eq!(cpu.as_slice(&hits), [150]);
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "ndarray"), ignore = "it needs the `ndarray` feature")]
fn ndarray_views_of_any_layout_are_read_and_written_in_place() -> Result<()> {
    #[cfg(feature = "ndarray")]
    {
        use ndarray::{Array, s};
        let cpu = Cpu::new();
        let cube = Array::from_iter(0..60).into_shape_with_order((3, 4, 5)).unwrap();
        let part = cube.slice(s![..;-1, 1.., ..;2]).permuted_axes([2, 0, 1]);
        let copy = cpu.view_ndarray(part)?.tile(cpu.default_stream(), [])?;
        assert_eq!(cpu.as_ndarray(&copy)?, part.into_dyn());

        let mut target = Array::zeros((3, 3, 6));
        copy.tile_into(
            cpu.default_stream(),
            [],
            &mut cpu.view_ndarray_mut(target.slice_mut(s![.., .., ..;-2]))?,
        )?;
        assert_eq!(target.slice(s![.., .., ..;-2]), part);
        assert_eq!(target.sum(), part.sum());
    }
    Ok(())
}
