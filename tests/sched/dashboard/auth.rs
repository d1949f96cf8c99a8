//! What the server refuses, and what it never shows.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use super::{READ_TOKEN, Server, TOKEN, send};
use crate::world::{SCHED, World, column};

/// Every route but /healthz, as the source has them, for the event `job` and its only run.
fn routes(world: &World) -> Vec<String> {
    let id = &column(&world.history(), "id")[0];
    let sources = concat!(
        include_str!("../../../src/web/mod.rs"),
        include_str!("../../../src/web/api/mod.rs"),
        include_str!("../../../src/web/pages/mod.rs")
    );
    let route = |declaration: &str| {
        let (path, handler) = declaration.trim_start().strip_prefix('"').unwrap().split_once('"').unwrap();
        let method =
            if handler.trim_start_matches([',', ' ', '\n']).starts_with("post(") { "POST" } else { "GET" };
        let query = match path {
            "/event" | "/calendar" | "/day" | "/charts" | "/backfill" => "?id=shop/job",
            "/run" => "?id={id}",
            _ => "",
        };
        format!("{method} {path}{query}").replace("{app}/{name}", "shop/job").replace("{id}", id)
    };
    let declared = sources.split(".route(").skip(1).map(route).filter(|route| route != "GET /healthz");
    let assets = ["style.css", "live.js", "icon.svg", "scripts/actions.js", "uplot/LICENSE"];
    let all = Vec::from_iter(declared.chain(assets.map(|path| format!("GET /{path}"))));
    assert_eq!((all.len(), all.iter().filter(|route| route.starts_with("POST")).count()), (30, 6));
    all
}

fn world_with_a_run(keys: &[&str]) -> World {
    let world = World::with_job("echo ran >> ran", keys);
    world.tick(0).ok();
    world
}

#[test]
fn every_route_refuses_a_missing_or_wrong_token() {
    let world = world_with_a_run(&[]);
    let server = Server::start(&world);
    let cookie = |value: &str| format!("sched_{}={value}", server.url.rsplit(':').next().unwrap());
    let wrong = [
        ("accept", "text/html".to_owned()),
        ("authorization", "Bearer".to_owned()),
        ("authorization", format!("Bearer {TOKEN}x")),
        ("authorization", format!("Bearer {}", &TOKEN[..6])),
        ("authorization", format!("Basic {TOKEN}")),
        ("cookie", cookie("")),
        ("cookie", cookie("wrong")),
    ];
    for route in routes(&world)
        .into_iter()
        .chain(["GET /unknown", "GET /?token=", "GET /?token=wrong"].map(String::from))
    {
        for (name, value) in &wrong {
            let reply = server.send(&route, &[(name, value), ("x-requested-with", "test")], "").is(401);
            assert!(!reply.body.contains("shop") && reply.header("set-cookie").is_empty(), "{route}");
        }
    }
    server.send("GET /healthz", &[], "").is(200);
    assert_eq!((world.lines("ran").len(), &world.json(&["list"])[0]["paused"]), (1, &false.into()));
}

#[test]
fn a_change_needs_a_post_that_no_other_site_can_make() {
    let world = world_with_a_run(&[]);
    let server = Server::start(&world);
    let welcome = send("GET", &server.link, &[("x-forwarded-proto", "https")], "").is(303);
    assert_eq!(welcome.header("location"), "./");
    assert!(welcome.header("set-cookie").ends_with("; HttpOnly; SameSite=Lax; Secure"));
    let cookie = ("cookie", welcome.header("set-cookie").split(';').next().unwrap());
    send("GET", &server.link, &[], "").is(401);
    assert!(!cookie.1.contains("s3cret"));
    server
        .send("GET /", &[("cookie", &cookie.1.replacen("=1", "=2", 1).replacen("=2", "=3", 1))], "")
        .is(401);
    let page = server.send("GET /", &[cookie], "").is(200);
    assert!(page.header("content-security-policy").starts_with("default-src 'none'; script-src 'self';"));

    for route in routes(&world).iter().filter(|route| route.starts_with("POST")) {
        server.ask(&route.replace("POST", "GET")).is(405);
        server.send(route, &[cookie], "").is(403);
        server
            .send(route, &[cookie, ("x-requested-with", "test"), ("sec-fetch-site", "same-site")], "")
            .is(403);
    }
    assert_eq!(world.lines("ran").len(), 1);
    server.send("POST /api/events/shop/job/pause", &[cookie, ("x-requested-with", "test")], "").is(200);
}

/// The header that carries a new session of this token.
fn sign_in(server: &Server, token: &str) -> String {
    let form = form_urlencoded::Serializer::new(String::new()).append_pair("token", token).finish();
    server.send("POST /", &[], &form).is(303).header("set-cookie").split(';').next().unwrap().to_owned()
}

#[test]
fn the_read_token_opens_every_get_and_changes_nothing() {
    let world = World::with_job("echo ran >> ran; $AWAIT_GO", &["run_in_background: true"]);
    world.tick(0).ok();
    world.await_lines("ran", 1);
    world.sched(&["pause", "job", "--reason", "as it was"]).ok();
    let server = Server::start(&world);
    let (bearer, cookie, full) =
        (format!("Bearer {READ_TOKEN}"), sign_in(&server, READ_TOKEN), sign_in(&server, TOKEN));
    let ours = ("x-requested-with", "test");
    let body = r#"{"since": "2026-01-05T10:00:00Z", "until": "2026-01-05T10:05:00Z"}"#;
    for headers in [
        &[("authorization", &*bearer)][..],
        &[("cookie", &cookie), ours],
        &[("authorization", &bearer), ("cookie", &full), ours],
    ] {
        for route in routes(&world).into_iter().chain(["POST /api/unknown".to_owned()]) {
            let (method, path) = route.split_once(' ').unwrap();
            if method == "GET" {
                let page = server.send(&route, headers, "").is(200).body;
                assert!(
                    path.ends_with(".js")
                        || path.ends_with(".css")
                        || !page.contains("data-post") && !page.contains("data-opens"),
                    "{route}"
                );
            }
            for method in ["POST", "PUT", "PATCH", "DELETE"] {
                server
                    .send(&format!("{method} {path}"), headers, body)
                    .is(403)
                    .has("this token may only read");
            }
        }
    }
    assert_eq!((world.lines("ran").len(), world.outcomes()), (1, vec!["running".to_owned()]));
    assert_eq!(
        (&world.json(&["list"])[0]["pause"]["reason"], &world.json(&["ps"])[0]["stopping"]),
        (&"as it was".into(), &false.into())
    );
    world.go();
}

#[test]
fn the_read_token_is_no_jobs_and_may_not_be_the_other() {
    let world = World::with_job("echo read=$SCHED_READ_TOKEN. > ran", &[]).set("SCHED_READ_TOKEN", "same");
    world.tick(0).ok();
    assert_eq!(world.read("ran"), "read=.\n");
    world
        .set("SCHED_TOKEN", " same")
        .sched(&["serve", "--listen", "0"])
        .exits(2)
        .complains("must differ")
        .hides("same");
}

#[test]
fn signing_out_ends_that_session_and_no_other() {
    let world = world_with_a_run(&[]);
    let server = Server::start(&world);
    for token in [TOKEN, READ_TOKEN] {
        let (cookie, other) = (sign_in(&server, token), sign_in(&server, token));
        server.send("POST /sign-out", &[("cookie", &cookie)], "").is(403);
        let goodbye =
            server.send("POST /sign-out", &[("cookie", &cookie), ("x-requested-with", "test")], "").is(303);
        assert!(goodbye.header("set-cookie").contains("=; Max-Age=0;"));
        for copy in [cookie.clone(), cookie.replacen('=', "=0", 1), cookie.replacen('=', "=+", 1)] {
            server.send("GET /", &[("cookie", &copy)], "").is(401);
        }
        server.send("GET /", &[("cookie", &other)], "").is(200);
    }
}

#[test]
#[ignore = "needs git"]
fn a_cookie_of_the_release_still_signs_in() {
    let world = world_with_a_run(&[]);
    let released =
        Server::from(&world, world.program(&crate::upgrade::RELEASED).env("SCHED_TOKEN", TOKEN).arg("serve"));
    let cookie = sign_in(&released, TOKEN);
    let server = Server::start(&world);
    let name = format!("sched_{}", server.url.rsplit(':').next().unwrap());
    server.send("GET /", &[("cookie", &format!("{name}={}", cookie.split_once('=').unwrap().1))], "").is(200);
}

#[test]
fn no_route_and_no_log_shows_a_secret() {
    let closed = format!("ping_on_failure: http://127.0.0.1:{}/hush-url", crate::servers::free_port());
    let world = world_with_a_run(&["env: {KEY: hush-env}", "stdin: hush-input", &closed]);
    let world = world
        .set("SCHED_REDIS_URL", &format!("redis://:hush-redis@127.0.0.1:{}", crate::servers::free_port()));
    let server = Server::start(&world);
    server.ask("GET /event?id=job").has("KEY").has("ping_on_failure");
    for route in routes(&world) {
        let body = server.ask(&route).body;
        assert!(!body.contains("hush") && !body.contains("s3cret"), "{route}: {body}");
    }
    assert!(!(world.read("serve.out") + &world.read("serve.err")).contains("s3cret"));
}

#[test]
fn without_a_token_one_is_made_once_and_kept_private() {
    let world = world_with_a_run(&[]);
    drop(Server::from(&world, world.program(SCHED).arg("serve")));
    let token = world.read("state/token").trim().to_owned();
    assert_eq!(
        (token.len(), world.path("state/token").metadata().unwrap().permissions().mode() & 0o777),
        (48, 0o600)
    );
    let server = Server::from(&world, world.program(SCHED).arg("serve"));
    server.send("GET /api/events", &[("authorization", &format!("Bearer {token}"))], "").is(200);
    assert!(!server.link.contains(&token));
    world
        .sched(&["serve", "--listen", server.url.trim_start_matches("http://")])
        .exits(1)
        .complains("cannot listen on");
}

#[test]
fn a_run_id_reaches_no_other_file() {
    let world = world_with_a_run(&[]);
    world.write("state/private.log", "hush");
    world.write("state/logs/0123456789abcdef.log", "hush");
    let server = Server::start(&world);
    for id in
        ["..%2Fprivate", "%2E%2E%2F%2Fprivate00", "../private", "0123456789abcdef", "+123456789abcdef", "%00"]
    {
        for route in [format!("GET /api/runs/{id}/log"), format!("GET /run?id={id}")] {
            assert!(!server.ask(&route).is(404).body.contains("hush"));
        }
    }
}

#[test]
fn large_and_slow_requests_are_cut_off_and_block_nobody() {
    let world = world_with_a_run(&[]);
    let server = Server::start(&world);
    server
        .send(
            "POST /api/events/shop/job/trigger",
            &[("authorization", &format!("Bearer {TOKEN}"))],
            &"x".repeat(5000),
        )
        .is(413);
    let open = |text: &str| {
        let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(40))).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    };
    let answer = |mut stream: TcpStream| {
        let mut bytes = [0; 12];
        let length = stream.read(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes[..length]).into_owned()
    };
    assert_eq!(answer(open(&format!("GET / HTTP/1.1\r\nx: {}", "x".repeat(33_000)))), "HTTP/1.1 431");

    let mut idle: Vec<_> = (0..200).map(|_| open("GET / HTTP/1.1\r\n")).collect();
    let slow_body = open("POST / HTTP/1.1\r\ncontent-length: 10\r\n\r\nx");
    server.ask("GET /api/events").is(200);
    assert_eq!((answer(idle.pop().unwrap()), answer(slow_body)), (String::new(), "HTTP/1.1 408".to_owned()));
    assert_eq!(world.lines("ran").len(), 1);
}
