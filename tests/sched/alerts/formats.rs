//! What each service gets.

use serde_json::{Value, json};

use crate::servers::{HttpServer, Request};
use crate::world::{World, assert_includes, event};

const HOSTILE: &str =
    "\x1b[31m<!channel> @everyone <users/all> ``` \"} ${HOME} {host} [a](b)\x1b[0m\nlast line\n";

/// What a webhook with these further keys gets when a job prints [`HOSTILE`] and fails.
fn request_with(keys: &str) -> Request {
    let server = HttpServer::start();
    let world = World::with_job(
        "seq 9000; cat text; exit 3",
        &[&format!("alert_webhook: {{url: '{}', {keys}}}", server.url)],
    );
    world.write("text", HOSTILE);
    world.set("TOKEN", "a\"b").tick(0).exits(1).hides("warning");
    server.requests().remove(0)
}

#[test]
fn each_format_says_what_where_how_it_ended_and_what_to_run() {
    let host = World::empty().shell("uname -n").out;
    for (format, pointer) in [
        ("slack", "/text"),
        ("discord", "/content"),
        ("google_chat", "/text"),
        ("teams", "/attachments/0/content/body"),
        ("ntfy", ""),
    ] {
        let Request { body, headers, .. } = request_with(&format!("format: {format}"));
        let json: Value = body.parse().unwrap_or_default();
        let text = if format == "ntfy" { body.clone() } else { json.pointer(pointer).unwrap().to_string() };
        for wanted in ["shop/job", host.trim(), "exit code 3", "${HOME} {host}", "last line", "sched logs "] {
            assert!(text.contains(wanted), "{format} lacks {wanted}: {text}");
        }
        for markup in ["<!channel>", "@everyone", "<users/", " ``` ", "]("] {
            assert!(format == "ntfy" || !body.contains(markup), "{format} has {markup}: {body}");
        }
        assert!(!body.contains("[31m"), "{body}");
        match format {
            "discord" => assert_eq!(json["allowed_mentions"], json!({ "parse": [] })),
            "google_chat" => assert_eq!(json.as_object().unwrap().len(), 1),
            "teams" => assert_includes(
                &json,
                &json!({ "type": "message", "attachments": [{ "content": { "type": "AdaptiveCard" } }] }),
            ),
            "ntfy" => assert!(headers.contains("title: shop/job on") && headers.contains("priority: high")),
            _ => assert_includes(
                &json,
                &json!({ "app": "shop", "event": "job", "healthy": false, "last_run": { "exit_code": 3 } }),
            ),
        }
    }
}

#[test]
fn a_body_of_ones_own_keeps_its_shape_and_its_types() {
    let as_yaml = "{id: '007', n: 5, f: 1.50, ok: true, no: null, key: '${TOKEN}', who: ['{app}/{event} {healthy}', '{{x}}'], out: '{output}'}";
    let as_text = r#"'{"id": "007", "n": 5, "f": 1.5, "ok": true, "no": null, "key": "${TOKEN}", "who": ["{app}/{event} {healthy}", "{{x}}"], "out": "{output}"}'"#;
    for body in [as_yaml, as_text] {
        let request = request_with(&format!("headers: {{Authorization: 'Bearer ${{TOKEN}}'}}, body: {body}"));
        let mut json: Value = request.body.parse().unwrap();
        let output = json.as_object_mut().unwrap().remove("out").unwrap();
        let who = ["shop/job false", "{{x}}"];
        assert_eq!(
            json,
            json!({ "id": "007", "n": 5, "f": 1.5, "ok": true, "no": null, "key": "a\"b", "who": who })
        );
        assert!(output.as_str().unwrap().contains("\"} ${HOME} {host}"), "{output}");
        assert!(request.headers.contains("authorization: bearer a\"b"));
    }
}

#[test]
fn only_discord_and_google_chat_get_their_format_unasked() {
    for (url, target, key) in [
        ("discord.com/api/webhooks/1/x", "/api/webhooks/1/x?wait=true", "content"),
        ("discord.com/api/webhooks/1/x/slack", "/api/webhooks/1/x/slack", "app"),
        ("chat.googleapis.com/v1/spaces/x/messages?key=1", "/v1/spaces/x/messages?key=1", "text"),
        ("ntfy.sh/x", "/x", "app"),
        ("discord.com.example.com/api/webhooks/1/x", "/api/webhooks/1/x", "app"),
    ] {
        // As the proxy it is asked for a tunnel, and then gets the request itself.
        let proxy = HttpServer::start();
        World::with_job("false", &[&format!("alert_webhook: http://{url}")])
            .set("http_proxy", &proxy.url)
            .tick(0);
        let request = proxy.requests().remove(1);
        let json: Value = request.body.parse().unwrap();
        assert_eq!(request.target, format!("POST {target}"));
        assert!(json.get(key).is_some() && json.get("app").is_some() == (key == "app"), "{url}: {json}");
    }
}

#[test]
fn only_an_explicit_format_joins_the_alerts_of_a_tick() {
    let (joined, single) = (HttpServer::start(), HttpServer::start());
    let hooks = format!("alert_webhook: [{{url: '{}', format: slack}}, '{}']", joined.url, single.url);
    let world = World::with_events(&["a", "b", "c"].map(|name| event(name, "test -e go", &[&hooks])));
    world.tick(0).exits(1).hides("warning");
    world.go();
    world.tick(1).silent();
    assert_eq!(
        (joined.alerts(), single.requests().len()),
        (vec!["unhealthy".to_owned(), "healthy".to_owned()], 6)
    );
    let events = json!([{ "event": "a" }, { "event": "b" }, { "event": "c" }]);
    assert_includes(&joined.bodies()[0], &json!({ "alerts": events }));
    assert_eq!(joined.bodies()[0]["text"].as_str().unwrap().matches("is unhealthy").count(), 3);
}

#[test]
fn an_error_that_teams_gives_in_the_body_is_no_delivery() {
    let server = HttpServer::start();
    server.answer_next(
        "200",
        "Webhook message delivery failed with error: Microsoft Teams endpoint returned HTTP error 413",
    );
    let world =
        World::with_job("false", &[&format!("alert_webhook: {{url: '{}', format: teams}}", server.url)]);
    world.tick(0).complains("Teams answered 413");
}
