//! Alerts that must go out whatever has broken. tests/sched/as_root has the full and the read-only disk.

use std::fs;

use serde_json::json;

use super::DAILY;
use crate::servers::{HttpServer, free_port};
use crate::world::{World, assert_includes, column, event, minute};

const HEAD: &str = "app: shop\ndefaults:\n  alert_webhook: ${HOOK}\n  env_file: .env\nevents:\n";

fn world_with(server: &HttpServer, schedule: &str) -> World {
    let world = World::new(schedule);
    world.write(".env", format!("HOOK={}", server.url));
    world
}

fn sound() -> String {
    HEAD.to_owned() + &event("job", "true", &[])
}

#[test]
fn a_schedule_that_breaks_or_empties_alerts_once_and_recovers_once() {
    let breakages = [
        ("echo '    timout: 5m' >> $F", "did you mean `timeout`"),
        ("echo 'app: [' > $F", "not valid YAML"),
        ("printf '\\377' > $F", "another encoding"),
        (": > $F", "had events"),
        (&format!("printf '{HEAD}' > $F"), "had events"),
        ("echo 'app: shop' > $F", "had events"),
        ("echo 'events:  # all in UTC' > $F", "had events"),
        ("echo '# The events of the shop, from a template' > $F", "had events"),
        ("rm $F", "is empty"),
        ("rm -r schedules", "no schedule"),
    ];
    for (command, reason) in breakages {
        let server = HttpServer::start();
        let world = world_with(&server, &sound()).set("F", "schedules/main.yaml");
        world.tick(0).silent();
        world.shell(command).ok();
        world.tick(1).complains(reason);
        assert_eq!(world.tick(2).err, "", "{command}");
        world.sched(&["status"]).exits(1).says(reason);
        world.sched(&["check"]).hides("all is well");
        world.schedule(&sound());
        (3..5).for_each(|number| world.tick(number).silent());
        let bodies = server.bodies();
        let body = |healthy| json!({ "app": "shop", "event": "", "healthy": healthy, "last_run": null });
        assert_includes(&bodies.clone().into(), &json!([body(false), body(true)]));
        assert!(bodies[0]["text"].as_str().unwrap().contains(reason), "{command}");
        world.sched(&["status", "--at", &minute(4)]).ok();
    }
}

#[test]
fn a_schedule_that_is_empty_on_purpose_alerts_nobody() {
    let all_commented = sound().lines().map(|line| format!("# {line}\n")).collect();
    for text in ["app: shop\nevents: []\n".to_owned(), format!("{HEAD}#  - name: job\n"), all_commented] {
        let server = HttpServer::start();
        let world = world_with(&server, &sound());
        world.tick(0).silent();
        // Once it has had no events, it may be blank too.
        for (text, number) in [(&*text, 1), ("", 2)] {
            world.schedule(text);
            world.tick(number).silent();
            world.sched(&["status", "--at", &minute(2)]).ok();
        }
        assert_eq!(server.targets(), [""; 0]);
    }
}

#[test]
fn the_recovery_goes_to_those_who_had_the_alert_even_if_the_app_has_no_address_left() {
    for mend in ["echo 'events: []' > schedules/main.yaml", "rm schedules/main.yaml"] {
        let (shop, blog) = (HttpServer::start(), HttpServer::start());
        let world = world_with(&shop, &sound());
        world.write(
            "schedules/blog.yaml",
            format!(
                "app: blog\nevents:\n{}",
                event("job", "true", &[&format!("alert_webhook: {}", blog.url)])
            ),
        );
        world.tick(0).silent();
        world.schedule("");
        world.tick(1).ok();
        world.shell(mend).ok();
        shop.answer_next("500", "");
        world.tick(2).complains("was not delivered");
        world.sched(&["status"]).says("shop: `alert_webhook` was not delivered");
        (3..5).for_each(|number| world.tick(number).silent());
        assert_eq!(shop.alerts(), ["unhealthy", "healthy", "healthy"], "{mend}");
        assert_eq!(blog.requests().len(), 0);
    }
}

#[test]
fn a_file_that_comes_while_another_is_broken_is_watched_too() {
    let server = HttpServer::start();
    let world = world_with(&server, "app: [");
    world.write("schedules/new.yaml", sound());
    world.tick(0).exits(2);
    world.write("schedules/new.yaml", "");
    world.schedule("events: []");
    world.tick(1).ok();
    assert!(server.requests().last().unwrap().body.contains("new.yaml had events"));
}

#[test]
fn a_pipe_with_errors_alerts_to_what_can_be_read_of_it() {
    let server = HttpServer::start();
    let world = world_with(&server, &sound());
    for (more, number) in ["", "    timout: 1s", "  - [", ""].into_iter().zip(0..) {
        world.shell(&format!(
            "(cat schedules/main.yaml; echo '{more}') | $SCHED run -s - --at {}",
            minute(number)
        ));
    }
    assert_eq!(server.alerts(), ["unhealthy", "healthy"]);
}

#[test]
fn a_blank_file_is_noticed_after_a_deploy_and_by_any_path() {
    let server = HttpServer::start();
    let world = World::empty();
    world.write("one/schedules/main.yaml", sound());
    ["one/.env", "two/.env"].iter().for_each(|file| world.write(file, format!("HOOK={}", server.url)));
    world.write("two/schedules/main.yaml", "");
    let tick = |release, number| {
        world
            .shell(&format!("ln -sfn {release} current && cd current && $SCHED run --at {}", minute(number)))
            .ok()
    };
    tick("one", 0);
    world.shell("mv one old").ok();
    tick("two", 1).complains("had events");
    assert_eq!(server.alerts(), ["unhealthy"]);
    world.sched(&["status", "-s", "current/schedules/main.yaml"]).exits(1).says("had events");
    world.shell("mv old one").ok();
    tick("one", 2);
    world.write("one/schedules/main.yaml", "\n");
    world.sched(&["status", "-s", "one/schedules"]).exits(1).says("had events");
}

#[test]
fn a_schedule_that_was_never_sound_alerts_to_what_can_be_read_of_it() {
    let own = "events:\n  - name: job\n    command: \"never closed\n    env_file: .env\n    alert_webhook: ${HOOK}\n";
    for text in [
        sound() + "    timout: 5m\n",
        sound().replace("'* * * * *'", "* * * * *"),
        sound() + "\tretries: 1\n   - [\n",
        format!("evnts: 1\n{HEAD}"),
        format!("app: shop\n{own}"),
    ] {
        let server = HttpServer::start();
        let world = world_with(&server, &text);
        (0..2).for_each(|number| drop(world.tick(number).exits(2)));
        world.schedule(&sound());
        world.tick(2).silent();
        assert_eq!(server.alerts(), ["unhealthy", "healthy"], "{text}");
        assert_eq!(column(&server.bodies(), "app"), ["shop"; 2], "{text}");
    }
    let server = HttpServer::start();
    world_with(&server, &(sound() + "    environments: staging\n    timout: 5m\n")).tick(0).exits(2);
    assert_eq!(server.targets(), [""; 0]);
}

#[test]
fn each_app_of_a_folder_hears_of_its_own_file_and_each_address_once() {
    let (shop, blog) = (HttpServer::start(), HttpServer::start());
    let schedule = |app, server: &HttpServer| {
        let keys = |name| {
            [
                format!("alert_webhook: {}", server.url),
                format!("env: {{KEY: hunter2{name}}}"),
                "secrets: KEY".into(),
            ]
        };
        let events = ["a", "b"].map(|name| event(name, "true", &keys(name).each_ref().map(String::as_str)));
        format!("app: {app}\nevents:\n{}", events.concat())
    };
    let world = World::new(&schedule("shop", &shop));
    world.write("schedules/blog.yaml", schedule("blog", &blog));
    world.tick(0).silent();
    world.write("schedules/blog.yaml", "{");
    world.tick(1).exits(2);
    assert_eq!((shop.requests().len(), column(&blog.bodies(), "app")), (0, vec!["blog".to_owned()]));
    world.shell("grep -r hunter2 state").exits(1);
}

#[test]
fn work_alerts_for_an_edit_that_it_refuses_and_for_a_start_that_fails() {
    let server = HttpServer::start();
    let sound = HEAD.to_owned() + &event("job", "true", &[DAILY]);
    let world = world_with(&server, &sound);
    let work = world.start(&["work"]);
    world.await_file("state/schedules");
    world.schedule("events: [");
    server.await_alerts(&["unhealthy"]);
    world.schedule(&sound);
    server.await_alerts(&["unhealthy", "healthy"]);
    drop(work);
    world.schedule("events: [");
    (0..2).for_each(|_| drop(world.sched(&["work"]).exits(2)));
    assert_eq!(server.alerts(), ["unhealthy", "healthy", "unhealthy"]);
}

#[test]
fn a_state_that_cannot_be_used_alerts_at_once_and_only_once() {
    let server = HttpServer::start();
    let world = world_with(&server, &sound());
    let tick = |number, is_usable: bool, expected: usize| {
        let _ = fs::remove_dir_all(world.path("state")).or_else(|_| fs::remove_file(world.path("state")));
        if !is_usable {
            world.write("state", "a file");
        }
        world.tick(number);
        assert_eq!(server.requests().len(), expected, "minute {number}: {:#?}", server.bodies());
    };
    (1..4).for_each(|number| tick(number, false, 1));
    assert!(server.bodies()[0]["text"].as_str().unwrap().contains("cannot use the state"));
    tick(4, true, 2);
    assert_eq!(server.alerts(), ["unhealthy", "healthy"]);
}

#[test]
fn a_damaged_database_alerts_until_its_copy_is_removed() {
    let server = HttpServer::start();
    let world = world_with(&server, &sound());
    world.tick(0).silent();
    world.write("state/state.db", [7; 9000]);
    (1..3).for_each(|number| drop(world.tick(number)));
    world.shell("rm state/state.db.damaged*").ok();
    world.tick(3).silent();
    assert_eq!(server.alerts(), ["unhealthy", "healthy"]);
}

#[test]
#[ignore = "needs redis-server"]
fn redis_alerts_once_it_has_been_away_for_three_minutes() {
    let (server, redis) = (HttpServer::start(), crate::fleet::Redis::start(""));
    let world = world_with(&server, &(sound() + "    on_one_server: true\n"));
    let away = format!("redis://:hunter2@127.0.0.1:{}", free_port());
    let ticks = [
        (&away, 0),
        (&away, 0),
        (&redis.url(), 0),
        (&away, 0),
        (&away, 0),
        (&away, 0),
        (&away, 1),
        (&away, 1),
    ];
    for ((url, alerts), number) in ticks.into_iter().chain([(&redis.url(), 2)]).zip(0..) {
        world.sched(&["run", "--redis", url, "--at", &minute(number)]);
        assert_eq!(server.requests().len(), alerts, "minute {number}");
    }
    let body = &server.requests()[0].body;
    assert!(body.contains("Redis") && !body.contains("hunter2"), "{body}");
}
