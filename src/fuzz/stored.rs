//! What the state holds, after any damage: the journal of claims, rows of results, and signatures of timings.

use super::timing::check_rule;
use crate::model::result_row::ResultRow;
use crate::state::readable_in_journal;
use crate::timing::{Rule, Zone};

pub fn check(bytes: &[u8]) {
    check_journal(bytes);
    let text = String::from_utf8_lossy(bytes);
    check_row(&ResultRow { first: 0, last: 86_400, text: text.to_string() });
    Rule::from_signature(&text, &Zone::utc()).inspect(check_rule);
}

/// What can be read survives a rewrite, and damage hides no claim that is added later.
fn check_journal(bytes: &[u8]) {
    const CLAIM: &[u8] =
        b"{\"slots\":{\"app\":\"a\",\"name\":\"b\",\"rehearsal\":false,\"first\":0,\"last\":60,\"step\":60}}\n";
    let readable = readable_in_journal(bytes);
    assert_eq!(readable_in_journal(&readable), readable);
    assert_eq!(readable_in_journal(&[bytes, b"\n", CLAIM].concat()), [&readable, CLAIM].concat());
}

/// Its slots are in order, and storing a result changes no other.
fn check_row(row: &ResultRow) {
    let parts: Vec<_> = row.parts().collect();
    assert!(parts.is_sorted_by(|(earlier, _), (later, _)| earlier.last < later.first));
    let ends = parts.iter().flat_map(|(series, _)| [series.first, series.last]);
    let slots: Vec<i64> = ends.take(80).chain([1, 60, 3600, 90_000]).collect();
    let failed = "f".parse().expect("a status");
    for &changed in slots.iter().rev().take(6) {
        let rows = ResultRow::with(Some(row), changed, failed);
        for &slot in &slots {
            let expected = if slot == changed { Some(failed) } else { row.status_of(slot) };
            assert!(rows.iter().find_map(|row| row.status_of(slot)) == expected, "{slot} in {rows:?}");
        }
    }
}
