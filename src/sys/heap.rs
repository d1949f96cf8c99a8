//! How glibc's allocator gets its pages, and treats those that are freed.

use std::sync::atomic::{AtomicBool, Ordering};

const HUGE_PAGE: usize = 2 << 20;

/// A larger block gets a mapping of its own, which goes when it is freed.
const LARGEST_IN_HEAP: i32 = 32 << 20;

static KEEPS_FREED: AtomicBool = AtomicBool::new(false);

/// For a tick and its supervisors: what is freed stays in the process, and all threads share it. The events
/// then reuse the pages of the parsed YAML, and a run's thread needs no pages of its own.
pub fn reuse_freed_memory() {
    #[cfg(target_env = "gnu")]
    for (setting, value) in [
        (libc::M_MMAP_THRESHOLD, LARGEST_IN_HEAP),
        (libc::M_TRIM_THRESHOLD, 64 << 20),
        (libc::M_ARENA_MAX, 1),
    ] {
        // SAFETY: the call takes no pointers, and changes only where later allocations go.
        unsafe { libc::mallopt(setting, value) };
    }
    KEEPS_FREED.store(cfg!(target_env = "gnu"), Ordering::Relaxed);
}

/// Asks for huge pages for the next so many bytes that are allocated, since a fault for each small page is a
/// fifth of a large schedule's tick. It grows the heap by a block that it frees untouched.
pub fn expect_allocations(bytes: usize) {
    let (mut block, bytes) = (Vec::<u8>::new(), bytes.min(LARGEST_IN_HEAP as usize - HUGE_PAGE));
    if bytes < 4 * HUGE_PAGE
        || !KEEPS_FREED.load(Ordering::Relaxed)
        || block.try_reserve_exact(bytes).is_err()
    {
        return;
    }
    let skipped = block.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let pages = &mut block.spare_capacity_mut()[skipped..][..(bytes - skipped) / HUGE_PAGE * HUGE_PAGE];
    // SAFETY: the range is within the block, and the advice changes none of its bytes. It may be refused.
    unsafe { libc::madvise(pages.as_mut_ptr().cast(), pages.len(), libc::MADV_HUGEPAGE) };
}
