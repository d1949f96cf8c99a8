//! Feeds the parser that `$PARSER` names.
#![no_main]

use std::sync::LazyLock;

static PARSER: LazyLock<fn(&str)> = LazyLock::new(|| match std::env::var("PARSER").as_deref() {
    Ok("expression") => sched::fuzz::expression,
    Ok("frequency") => sched::fuzz::frequency,
    Ok("crontab") => sched::fuzz::crontab,
    Ok("calendar") => sched::fuzz::calendar,
    _ => panic!("set PARSER to expression, frequency, crontab or calendar"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = str::from_utf8(bytes).map(*PARSER);
});
