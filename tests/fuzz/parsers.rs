//! Feeds the target that `$FUZZ_TARGET` names.
#![no_main]

use std::sync::LazyLock;

static CHECK: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let target = sched::fuzz::TARGETS.iter().find(|(name, _)| *name == wanted);
    target.expect("set FUZZ_TARGET to the name of a folder in cases/").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| CHECK(bytes));
