//! The twin of `pattern.cuh`.

use bytemuck::Zeroable;

use crate::{Divisor, Index};

#[repr(C)]
#[derive(Clone, Copy, Zeroable)]
struct Jump {
    every: Divisor<u32>,
    by: u32,
}

/// Where in a source each unit of some dense output comes from.
#[repr(C)]
#[derive(Clone, Copy, Zeroable)]
pub struct Pattern {
    len: u32,
    start: u32,
    stride: u32,
    jump_count: u32,
    jumps: [Jump; 11],
}

impl Pattern {
    /// The pattern of `axes`, which are sizes above 0 and strides in bytes, innermost first. With it
    /// comes the distance from the lowest address that it reads to the highest. `None` if it has too
    /// many axes or units, or reaches too far.
    #[inline]
    pub fn new(axes: impl Iterator<Item = (usize, isize)>) -> Option<(Self, u32)> {
        let (mut pattern, mut len, mut reach) = (Self::zeroed(), 1_usize, 0_u32);
        // Where the next step would lead, if the axes so far simply went on.
        let mut onward = 0;
        for (size, stride) in axes.filter(|&(size, _)| size > 1) {
            if len == 1 {
                pattern.stride = stride as u32;
            } else if stride != onward {
                let by = stride.wrapping_sub(onward) as u32;
                *pattern.jumps.get_mut(pattern.jump_count as usize)? =
                    Jump { every: Divisor::new(len), by };
                pattern.jump_count += 1;
            }
            len = len.checked_mul(size).filter(|&len| len <= u32::LIMIT)?;
            let along = u32::try_from((size - 1) * stride.unsigned_abs()).ok()?;
            reach = reach.checked_add(along)?;
            pattern.start += if stride < 0 { along } else { 0 };
            onward = stride * size as isize;
        }
        pattern.len = len as u32;
        Some((pattern, reach))
    }

    /// The divisions that find one unit.
    pub fn divisions(&self) -> usize {
        self.jump_count as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(axes: &[(usize, isize)]) -> Option<(Pattern, u32)> {
        Pattern::new(axes.iter().copied())
    }

    #[test]
    fn only_an_axis_that_breaks_the_stride_makes_a_jump() {
        let (found, reach) = pattern(&[(3, 4), (1, 99), (2, 12), (5, 0), (4, -100)]).unwrap();
        assert_eq!((found.len, found.start, found.stride, reach), (120, 300, 4, 320));
        let jumps: Vec<_> = found.jumps[..found.divisions()].iter().map(|j| j.by as i32).collect();
        assert_eq!(jumps, [-24, -100]);
    }

    #[test]
    fn too_many_axes_or_units_or_too_long_a_reach_is_declined() {
        let alternating = [(2, 1), (2, 0)].repeat(7);
        assert!(pattern(&alternating[..12]).is_some() && pattern(&alternating[..13]).is_none());
        assert!(
            pattern(&[(u32::LIMIT, 0)]).is_some() && pattern(&[(1 << 30, 0), (2, 0)]).is_none()
        );
        assert!(pattern(&[(2, 1), (2, -0xffff_fffe)]).is_some());
        assert!(pattern(&[(3, 1), (2, -0xffff_fffe)]).is_none());
    }
}
