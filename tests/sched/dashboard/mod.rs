//! `sched serve`: its API, its authentication, and its pages in a real browser.

mod actions;
mod api;
mod auth;
mod browser;
mod changes;
mod fleet;
mod metrics;
mod output;
mod pages;
mod pictures;
mod proxy;
mod truth;

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

use crate::world::{Running, SCHED, World};
use browser::Browser;

const TOKEN: &str = "s3cret; to,k=n";
const READ_TOKEN: &str = "s3cret for readers";

struct Server {
    process: Running,
    /// `http://127.0.0.1:PORT`
    url: String,
    link: String,
}

struct Reply {
    status: u16,
    headers: HeaderMap,
    body: String,
}

impl Server {
    fn start(world: &World) -> Self {
        Self::start_at(world, "127.0.0.1:0")
    }

    fn start_at(world: &World, address: &str) -> Self {
        let mut command = world.program(SCHED);
        command.env("SCHED_TOKEN", TOKEN).env("SCHED_READ_TOKEN", READ_TOKEN);
        Self::listening(world, command.args(["serve", "--listen", address]))
    }

    fn work(world: &World) -> Self {
        Self::from(world, world.program(SCHED).env("SCHED_TOKEN", TOKEN).arg("work"))
    }

    fn from(world: &World, command: &mut std::process::Command) -> Self {
        Self::listening(world, command.args(["--listen", "127.0.0.1:0"]))
    }

    fn listening(world: &World, command: &mut std::process::Command) -> Self {
        let process = world.start_as("serve", command);
        world.await_text("serve.out", "?token=");
        let link = world
            .read("serve.out")
            .split_whitespace()
            .find(|word| word.starts_with("http://"))
            .unwrap()
            .to_owned();
        Self { process, url: link.split("/?").next().unwrap().to_owned(), link }
    }

    /// Takes "METHOD /path".
    fn send(&self, target: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let (method, path) = target.split_once(' ').unwrap();
        send(method, &format!("{}{path}", self.url), headers, body)
    }

    /// With the token.
    fn ask(&self, target: &str) -> Reply {
        self.send(target, &[("authorization", &format!("Bearer {TOKEN}"))], "")
    }

    /// Takes the path after `/api/`.
    fn post(&self, path: &str, body: Value) -> Reply {
        self.send(
            &format!("POST /api/{path}"),
            &[("authorization", &format!("Bearer {TOKEN}"))],
            &body.to_string(),
        )
    }

    /// Gives the run's id.
    fn trigger(&self, event: &str) -> String {
        self.ask(&format!("POST /api/events/shop/{event}/trigger")).json()["id"].as_str().unwrap().to_owned()
    }

    fn address(&self) -> String {
        self.url.trim_start_matches("http://").to_owned()
    }

    /// One that is signed in, and at this page.
    fn browser_at(&self, page: &str) -> Browser {
        let browser = Browser::start();
        browser.open(&self.link);
        self.visit(&browser, page);
        browser
    }

    fn visit(&self, browser: &Browser, page: &str) {
        browser.open(&format!("{}/{page}", self.url));
    }
}

fn send(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Reply {
    let agent: ureq::Agent =
        ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None).build().into();
    let request = Request::builder().method(method).uri(url);
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, value.as_bytes()));
    let reply = if !body.is_empty() || method == "POST" {
        agent.run(request.body(body).unwrap())
    } else {
        agent.run(request.body(()).unwrap())
    };
    let (head, mut body) = reply.unwrap().into_parts();
    Reply { status: head.status.as_u16(), headers: head.headers, body: body.read_to_string().unwrap() }
}

impl Reply {
    #[track_caller]
    fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }

    #[track_caller]
    fn has(self, text: &str) -> Self {
        assert!(self.body.contains(text), "no {text:?} in: {}", self.body);
        self
    }

    #[track_caller]
    fn json(self) -> Value {
        self.is(200).body.parse().unwrap()
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}
