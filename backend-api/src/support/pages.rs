//! Making fresh host memory cheaper to touch.

/// Asks the system to back `memory` with huge pages, which fault in about three times as fast.
/// It is only advice, and does nothing for small memory or on systems other than Linux.
pub fn advise_huge_pages<T>(memory: &[T]) {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let range = memory.as_ptr_range();
    let start = range.start.addr().next_multiple_of(HUGE_PAGE_BYTES);
    let bytes = range.end.addr().saturating_sub(start) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if bytes > 0 {
        #[cfg(target_os = "linux")]
        // SAFETY: the pages lie inside `memory`, and this advice does not change their contents.
        unsafe {
            libc::madvise(
                range.start.with_addr(start).cast_mut().cast(),
                bytes,
                libc::MADV_HUGEPAGE,
            )
        };
    }
}
