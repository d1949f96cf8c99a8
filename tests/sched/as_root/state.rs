//! A state folder that root visits, or whose volume fills up.

use super::AS_NOBODY;
use crate::upgrade::RELEASED;
use crate::world::{Ran, SCHED, World, event};

/// A project whose state belongs to an ordinary account. `user` runs `sched` as that account.
fn users_project() -> (World, impl Fn(&World, &str) -> Ran) {
    let old = event("old", "echo $SCHED_SLOT | tee -a ran/old", &["without_overlapping: true"]);
    let world = World::with_events(std::slice::from_ref(&old));
    world
        .shell(&format!("chmod 755 .; mkdir -m 777 ran; install -d -o 65534 -m 700 state; cp {SCHED} sched"))
        .ok();
    let user = |world: &World, arguments: &str| world.shell(&format!("{AS_NOBODY} ./sched {arguments}"));
    user(&world, "run --at 2026-01-05T10:00Z").silent();
    world.schedule(&format!("app: shop\nevents:\n{old}{}", event("new", "echo output", &["mutex: other"])));
    (world, user)
}

#[test]
#[ignore = "needs root"]
fn all_that_root_makes_in_a_users_state_folder_is_that_users() {
    for before in ["true", "rm -r state/*"] {
        let (world, user) = users_project();
        let visit =
            "$SCHED test new && $SCHED pause new && $SCHED resume new && $SCHED run --at 2026-01-05T10:01Z";
        world.shell(&format!("{before}; {visit}")).ok();
        world.shell("find state ! -uid 65534").silent();
        user(&world, "run --at 2026-01-05T10:02Z").silent();
        user(&world, "status --at 2026-01-05T10:02Z").ok();
        user(&world, "logs new").says("output");
        assert_eq!(world.lines("ran/old").len(), 3);
    }
}

#[test]
#[ignore = "needs root"]
fn a_lock_file_that_the_release_left_as_root_is_taken_over() {
    let (world, user) = users_project();
    Ran::of(world.program(&RELEASED).args(["test", "new"])).ok();
    world.shell("find state/locks -uid 0").says("shop_other");
    user(&world, "status --at 2026-01-05T10:00Z").ok();
    user(&world, "run --at 2026-01-05T10:01Z").silent();
    user(&world, "logs new").says("output");
}
