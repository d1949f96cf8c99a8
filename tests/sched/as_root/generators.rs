//! Generators under another account.

use super::AS_NOBODY;
use crate::world::{SCHED, World, event, minute};

#[test]
#[ignore = "needs root"]
fn root_neither_trusts_nor_leaves_an_answer_in_another_accounts_state() {
    let world = World::new("app: shop\nevents_from: {command: cat list, refresh: 1h}");
    world.write("list", event("theirs", "true", &[]));
    let tick = format!("cp {SCHED} sched && chown -R nobody . && {AS_NOBODY} ./sched run --at {}", minute(0));
    world.shell(&tick).silent();
    world.write("list", event("roots", "true", &[]));
    world.sched(&["list"]).ok().says("roots").hides("theirs");
    world.shell("! grep -r roots state/apps").ok();
}
