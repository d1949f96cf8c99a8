//! `sched serve`: its API, its authentication, and its pages in a real browser.

mod api;
mod auth;
mod browser;
mod pages;

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

use crate::world::{Running, SCHED, World};

const TOKEN: &str = "s3cret; to,k=n";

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
        Self::from(world, world.program(SCHED).env("SCHED_TOKEN", TOKEN).arg("serve"))
    }

    fn from(world: &World, command: &mut std::process::Command) -> Self {
        let process = world.start_as("serve", command.args(["--listen", "127.0.0.1:0"]));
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
}

fn send(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Reply {
    let agent: ureq::Agent =
        ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None).build().into();
    let request = Request::builder().method(method).uri(url);
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, value.as_bytes()));
    let reply = if method == "POST" {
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
