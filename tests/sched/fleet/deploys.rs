//! Hosts that disagree on an event's timing, as in a deploy.

use super::Fleet;
use crate::world::{event, minute, schedule_file};

/// `old.yaml` is due at each tenth minute, and `new.yaml` five minutes later.
fn fleet() -> Fleet {
    let fleet = Fleet::new(&[]);
    for (file, cron) in [("old.yaml", "cron: '0-59/10 * * * *'"), ("new.yaml", "cron: '5-59/10 * * * *'")] {
        let job = event("job", "echo $SCHED_SLOT >> ran", &["on_one_server: true", "catch_up: true", cron]);
        fleet.write(file, schedule_file("", &[job]));
    }
    fleet
}

fn tick(fleet: &Fleet, host: &str, file: &str, number: u32) {
    fleet.write(&format!("{host}.yaml"), fleet.read(file));
    fleet.on_host(host, &["run", "-s", &format!("{host}.yaml"), "--at", &minute(number)]).silent();
}

#[test]
#[ignore = "needs redis-server"]
fn catch_up_serves_what_both_have_missed_whichever_ticks_first() {
    let (old, new) = (("a", "old.yaml"), ("b", "new.yaml"));
    for after_outage in [[old, new], [new, old]] {
        let fleet = fleet();
        for number in 1..4 {
            [old, new].iter().for_each(|(host, file)| tick(&fleet, host, file, number));
        }
        for number in 27..30 {
            after_outage.iter().for_each(|(host, file)| tick(&fleet, host, file, number));
        }
        // A later slot that has been served makes up for an earlier one.
        let expected = if after_outage[0] == old { &[20, 25][..] } else { &[25] };
        assert_eq!(fleet.lines("ran"), Vec::from_iter(expected.iter().copied().map(minute)));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_timing_that_comes_back_by_an_edit_or_a_rollback_has_missed_nothing() {
    let fleet = fleet();
    for (file, number) in [("old.yaml", 1), ("new.yaml", 2), ("old.yaml", 13)] {
        tick(&fleet, "a", file, number);
    }
    [16, 17, 18, 19, 21].into_iter().for_each(|number| tick(&fleet, "a", "new.yaml", number));
    tick(&fleet, "b", "old.yaml", 22);
    assert_eq!(fleet.lines("ran"), [""; 0]);
}
