//! Servers that redirect, refuse, hang and limit the rate.

use std::time::Duration;

use super::{ALERT, DAILY};
use crate::servers::{HttpServer, free_port};
use crate::world::{World, event};

fn failing_job(server: &HttpServer) -> World {
    World::with_job("test -e go", &[ALERT, DAILY]).set("HOOK", &format!("{}/hook", server.url))
}

#[test]
fn only_a_redirect_that_keeps_the_post_is_followed() {
    for status in [301, 302, 303] {
        let server = HttpServer::start();
        let world = failing_job(&server);
        server.answer_next(&format!("{status}\r\nLocation: /login"), "");
        world.tick(0).complains(&format!("was not delivered: the server answered {status}"));
        (1..3).for_each(|number| world.tick(number).silent());
        assert_eq!(server.targets(), ["POST /hook"; 2]);
    }
    for status in [307, 308] {
        let (server, other) = (HttpServer::start(), HttpServer::start());
        let hook = format!("alert_webhook: {{url: '{}/hook', headers: {{X-Token: abc}}}}", server.url);
        server.answer_next(&format!("{status}\r\nLocation: moved"), "");
        server.answer_next(&format!("{status}\r\nLocation: {}/far", other.url), "");
        World::with_job("false", &[&hook]).tick(0).hides("warning");
        assert_eq!(server.targets(), ["POST /hook", "POST /moved"]);
        assert_eq!(other.alerts(), ["unhealthy"]);
        assert!(
            server.requests()[1].headers.contains("x-token")
                && !other.requests()[0].headers.contains("x-token")
        );
    }
}

#[test]
fn a_rate_limit_is_waited_out_now_or_by_a_later_tick() {
    let server = HttpServer::start();
    server.answer_next("429\r\nRetry-After: 1", "");
    failing_job(&server).tick(0).hides("warning");
    let requests = server.requests();
    assert!(requests.len() == 2 && requests[1].at - requests[0].at >= Duration::from_secs(1));

    let in_five_minutes = (chrono::Utc::now() + chrono::TimeDelta::minutes(5)).format("%a, %d %b %Y %T GMT");
    for wait in ["300".to_owned(), in_five_minutes.to_string()] {
        let server = HttpServer::start();
        let world = failing_job(&server);
        server.answer_next(&format!("429\r\nRetry-After: {wait}"), "");
        world.tick(0).complains("the server answered 429");
        for (number, requests) in [(1, 1), (3, 1), (5, 2), (6, 2)] {
            world.tick(number).silent();
            assert_eq!(server.requests().len(), requests, "{wait}, minute {number}");
        }
    }
}

#[test]
fn each_address_is_tried_until_it_has_the_alert_and_the_recovery() {
    let (fine, failing) = (HttpServer::start(), HttpServer::start());
    let hooks = format!("alert_webhook: [{}/hunter2, {}/hunter2]", fine.url, failing.url);
    let world = World::with_job("test -e go", &[&hooks, DAILY]);
    let warning = format!("was not delivered to URL 2 ({}): the server answered 500", &failing.url[7..]);
    (0..3).for_each(|_| failing.answer_next("500", ""));
    for number in 0..2 {
        let tick = world.tick(number).complains(&warning).hides("hunter2");
        assert_eq!(tick.err.matches("warning").count(), 1);
    }
    world.sched(&["status"]).says(&warning);
    world.go();
    world.sched(&["test", "job"]).ok();
    (2..4).for_each(|number| world.tick(number).silent());
    assert_eq!(fine.alerts(), ["unhealthy", "healthy"]);
    assert_eq!(failing.alerts()[3..], ["unhealthy", "healthy"]);
    world.sched(&["status"]).hides("delivered");
}

#[test]
fn an_address_that_hangs_or_refuses_delays_no_other_and_gets_one_try_for_many_alerts() {
    let (fine, silent) = (HttpServer::start(), HttpServer::start());
    let hooks =
        format!("alert_webhook: [{}/silent, 'http://127.0.0.1:{}', {}]", silent.url, free_port(), fine.url);
    let world =
        World::with_events(&["a", "b", "c"].map(|name| event(name, "true", &[&hooks, "cron: 5 * * * *"])));
    world.tick(0).silent();
    let mut tick = world.start_tick(9);
    fine.await_alerts(&["unhealthy"; 3]);
    assert_eq!((tick.code(), silent.requests().len()), (0, 1));
    let warnings = world.read("run.err");
    assert!(
        warnings.contains("no answer in 10s (it also lacks 2 more alerts)") && warnings.contains("refused")
    );
    assert_eq!(warnings.lines().count(), 2, "{warnings}");
}

#[test]
fn a_rate_limit_holds_for_every_event_of_the_address() {
    let server = HttpServer::start();
    let events = [event("a", "false", &[ALERT, DAILY]), event("b", "false", &[ALERT, "cron: 1 10 * * *"])];
    let world = World::with_events(&events).set("HOOK", &server.url);
    server.answer_next("429\r\nRetry-After: 600", "");
    for (number, requests) in [(0, 1), (1, 1), (9, 1), (10, 3)] {
        world.tick(number);
        assert_eq!(server.requests().len(), requests, "minute {number}");
    }
}

#[test]
fn a_message_that_is_always_refused_holds_up_no_other() {
    let server = HttpServer::start();
    let events = ["a", "b"].map(|name| event(name, "true", &[ALERT, "cron: 5 * * * *"]));
    let world = World::with_events(&events).set("HOOK", &server.url);
    server.answer_next("500", "");
    [0, 9, 10].into_iter().for_each(|number| drop(world.tick(number).ok()));
    assert_eq!(crate::world::column(&server.bodies(), "event"), ["a", "b", "a"]);
}

#[test]
fn a_missing_env_file_is_told_everywhere_else() {
    let server = HttpServer::start();
    let world =
        World::with_job("true", &[ALERT, "env_file: .env", "on_alert: cat >> json", "cron: 1 10 * * *"]);
    let told = "alerts cannot be sent: the variable HOOK in the URL is not set (cannot read the env_file";
    world.tick(0).silent();
    world.sched(&["status"]).says(told);
    world.tick(1).exits(1).complains(told);
    assert!(world.read("json").contains(told));
    world.write(".env", format!("HOOK={}", server.url));
    world.tick(2).silent();
    assert_eq!((server.alerts(), world.lines("json").len()), (vec!["unhealthy".to_owned()], 1));
}
