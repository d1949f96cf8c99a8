//! What must hold of the parsers on any input. `tests/fuzz/run` looks for input on which it does not.
//! No target runs a command, or opens what its input names.

mod calendar;
mod crontab;
mod generator;
mod output;
mod schedule;
mod stored;
mod timing;
mod values;

/// Its name, which is also its folder in `tests/fuzz/cases`, and its check.
pub type Target = (&'static str, fn(&[u8]));

pub const TARGETS: [Target; 8] = [
    ("calendar", |bytes| as_text(bytes, calendar::check)),
    ("crontab", |bytes| as_text(bytes, crontab::check)),
    ("generator", |bytes| as_text(bytes, generator::check)),
    ("output", output::check),
    ("schedule", |bytes| as_text(bytes, schedule::check)),
    ("stored", stored::check),
    ("timing", |bytes| as_text(bytes, timing::check)),
    ("values", |bytes| as_text(bytes, values::check)),
];

fn as_text(bytes: &[u8], check: fn(&str)) {
    let _ = str::from_utf8(bytes).map(check);
}

#[track_caller]
fn assert_one_line(message: &str) {
    assert!(!message.is_empty() && !message.contains(char::is_control), "{message:?}");
}

#[track_caller]
fn assert_is_line_of(text: &str, line: usize) {
    // YAML ends a line at any of these.
    let lines = text.split(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']).count();
    assert!((1..=lines).contains(&line), "line {line} of {lines}");
}

#[test]
fn the_seeds_and_all_that_fuzzing_has_found_pass() {
    let cases = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/cases");
    assert_eq!(cases.read_dir().unwrap().count(), TARGETS.len());
    for (name, check) in TARGETS {
        for file in cases.join(name).read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            println!("{}", file.display());
            check(&std::fs::read(file).unwrap());
        }
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn made_of(pieces: &'static str) -> impl Strategy<Value = String> {
        prop::collection::vec(select(pieces.split('|').collect::<Vec<_>>()), 0..12)
            .prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 800, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_chain_is_read_or_refused(text in made_of("daily()|at(|between(|cron(|exec(|thenPing(|->|(|)|[|]|,|'|\"|\\|=>|:|time:|$|//|/*|*/|;|\n| |9|pm|.|*|é|H")) {
            timing::check(&text);
        }

        #[test]
        fn any_env_file_is_read_or_refused_at_one_of_its_lines(text in made_of("A|A=|\nB=|export |\"|'|\\|$|${|${A|}|:|-|?|+|#| |\n|\r|é")) {
            values::env_file(&text);
        }

        #[test]
        fn any_crontab_means_what_its_import_does(text in made_of("* * * * * |* * * * |0 |* |7|0-7|5-1|/2|,|L|#|1#2|?|2027 |@daily |ls| |%|\\|\n|A=|MAILTO=|'|é")) {
            crontab::check(&text);
        }
    }
}
