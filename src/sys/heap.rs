//! How glibc's allocator treats freed memory.

/// For a tick and its supervisors: what is freed stays in the process, and all threads share it. The events
/// then reuse the pages of the parsed YAML, and a run's thread needs no pages of its own.
pub fn reuse_freed_memory() {
    #[cfg(target_env = "gnu")]
    for (setting, value) in
        [(libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TRIM_THRESHOLD, 64 << 20), (libc::M_ARENA_MAX, 1)]
    {
        // SAFETY: the call takes no pointers, and changes only where later allocations go.
        unsafe { libc::mallopt(setting, value) };
    }
}
