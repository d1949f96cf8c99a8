//! Generators and Laravel's tasks under another account.

use super::AS_NOBODY;
use crate::laravel::Shop;
use crate::world::{SCHED, World, event, minute};

#[test]
#[ignore = "needs root and php-laravel-framework"]
fn laravel_is_listed_and_run_as_the_user_of_the_defaults() {
    let shop = Shop::with_keys(
        "trace(posix_getuid());
        $schedule->exec('id -u')->name('a');
        $schedule->exec('id -u')->name('b');",
        "defaults: {user: nobody}",
    );
    shop.shell("chmod 755 . && chown -R nobody shop").ok();
    shop.tick(0).silent();
    assert!(shop.trace().iter().all(|user| user == "65534") && shop.trace().len() >= 2, "{:?}", shop.trace());
    assert_eq!(["a", "b"].map(|name| shop.sched(&["logs", name]).out), ["65534\n"; 2]);
}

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
