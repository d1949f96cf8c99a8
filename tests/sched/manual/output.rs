//! Comparing what a command printed with what the manual shows.

use std::sync::LazyLock;

use regex_automata::meta::Regex;

/// For each part that varies: how it is found in the manual, and what may stand there if that differs.
const VARYING: [(&str, Option<&str>); 9] = [
    (r" ?\.\.\. ?", Some(".*")),
    (r" +", None),
    (r"\bweb-?[0-9]\b", Some(r"[^ \n]+")),
    (r"\b[0-9a-f]{16}\b", None),
    (r"\bpid [0-9]+", None),
    (r"\b[0-9]+(?:\.[0-9])?(?:ms|s|m|h|d)(?: [0-9]+[smh])?\b", None),
    (r"\b[0-9]+(?:\.[0-9])?[KMG]\b", None),
    (r"\b(?:now|in [0-9]+ (?:second|minute|hour)s?|[0-9]+ (?:second|minute|hour)s? ago)\b", None),
    // A time's minute is exact, and its seconds are not.
    (r"(:[0-9]{2}):[0-9]{2}(?:\.[0-9]+)?", Some(r"$1:[0-9]{2}(?:\.[0-9]+)?")),
];

/// `...` stands for any text in a line, and alone for any number of lines.
pub fn matches(shown: &str, printed: &str) -> bool {
    let pattern =
        shown.lines().map(str::trim_end).filter(|line| !line.is_empty()).map(|line| {
            if line.trim() == "..." { r"(?:.*\n)*".to_owned() } else { pattern_of(line) + r"\n" }
        });
    let printed = printed.lines().map(str::trim_end).filter(|line| !line.is_empty());
    let printed: String = printed.flat_map(|line| [line, "\n"]).collect();
    Regex::new(&format!("^{}$", pattern.collect::<String>())).unwrap().is_match(&printed)
}

fn pattern_of(line: &str) -> String {
    static PARTS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new_many(&VARYING.map(|(form, _)| form)).unwrap());
    let literal = |text: &str| text.chars().flat_map(char::escape_unicode).collect::<String>();
    let (mut pattern, mut done) = (String::new(), 0);
    for found in PARTS.captures_iter(line) {
        let part = found.get_match().unwrap();
        let (form, other) = VARYING[part.pattern().as_usize()];
        pattern += &literal(&line[done..part.start()]);
        found.interpolate_string_into(line, other.unwrap_or(form), &mut pattern);
        done = part.end();
    }
    pattern + &literal(&line[done..])
}

#[test]
fn only_what_varies_may_differ() {
    let shown = "4348c6e9a6047b7f  job  10:00:05  failed in 8ms on web1 (pid 12), 32.3M, 1 second ago";
    assert!(matches(
        shown,
        "1ea073602e11777b job   10:00:31  failed in 1m 2s on db.lan (pid 7), 900K, now\n"
    ));
    for (right, wrong) in [("10:00", "10:01"), ("failed", "succeeded"), ("job", "job2"), ("ago", "ago\nmore")]
    {
        assert!(!matches(shown, &shown.replace(right, wrong)), "{wrong}");
    }
    assert!(matches("a ... d\n...\nz", "a b c d\nx\ny\nz"));
    assert!(!matches("a ... d", "a b\nc d"));
    assert!(!matches("a.c", "abc"));
    assert!(!matches("", "a"));
}
