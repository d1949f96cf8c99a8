//! The dashboard under a path prefix, behind nginx with TLS and the manual's settings.

use serde_json::json;

use super::browser::Browser;
use super::{READ_TOKEN, Server, TOKEN};
use crate::servers::free_port;
use crate::world::{Running, World, eventually};

/// With the address of the dashboard behind it.
fn start_nginx(world: &World, server: &Server) -> (Running, String) {
    let mut blocks = include_str!("../../../docs/guides/dashboard.md").split("```");
    let location = blocks
        .find_map(|block| block.strip_prefix("nginx\n"))
        .unwrap()
        .replace("127.0.0.1:8470", &server.address());
    world
        .shell("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem")
        .ok();
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path temp;"))
        .concat();
    // Another test may take a port between its choice and its use.
    let start = |_| {
        let port = free_port();
        let site = format!(
            "listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem; {location}"
        );
        let settings = "daemon off; master_process off; pid nginx.pid; events {}";
        world.write(
            "nginx.conf",
            format!("{settings} http {{ access_log off; {folders} server {{ {site} }} }}"),
        );
        let flags = ["-e", "stderr", "-c", "nginx.conf", "-p"];
        let mut nginx =
            world.start_as("nginx", world.program("/usr/sbin/nginx").args(flags).arg(world.root()));
        eventually(
            || world.has("nginx.pid") || nginx.0.try_wait().unwrap().is_some(),
            || world.read("nginx.err"),
        );
        world.has("nginx.pid").then(|| (nginx, format!("https://127.0.0.1:{port}/sched")))
    };
    (0..3).find_map(start).unwrap_or_else(|| panic!("{}", world.read("nginx.err")))
}

#[test]
#[ignore = "needs chromium and nginx"]
fn an_operator_and_a_reader_sign_in_and_out_through_a_tls_proxy() {
    let world = World::with_job("echo through the proxy", &["frequency: never"]);
    let server = Server::start(&world);
    let ((_nginx, url), browser) = (start_nginx(&world, &server), Browser::start());
    browser.open(&format!("{url}/event?id=job"));
    browser.type_in("#token", &format!("{TOKEN}\n"));
    browser.click("#trigger");
    browser.await_text("#output", "through the proxy");
    browser.await_text("h1", "succeeded");
    let cookie = browser.cookies()[0].take();
    assert_eq!(json!([cookie["secure"], cookie["httpOnly"], cookie["path"]]), json!([true, true, "/sched"]));
    browser.errors();

    for page in [
        "",
        "now",
        "runs",
        "graph",
        "nodes",
        "calendar?id=job",
        "day?id=job",
        "backfill?id=job",
        "charts?id=job",
    ] {
        browser.open(&format!("{url}/{page}"));
        let targets = "[...document.querySelectorAll('[href], [src], [action]')].map((one) => one.href ?? one.src ?? one.action)";
        assert_eq!(
            browser.evaluate(&format!("{targets}.filter((target) => !target.startsWith('{url}/'))")),
            json!([]),
            "{page}"
        );
    }
    browser.await_true("document.querySelector('.chart canvas') !== null");
    assert_eq!(browser.errors(), json!([]));

    browser.click("#sign-out");
    browser.await_text("h1", "Sign in");
    assert_eq!(browser.cookies(), json!([]));
    browser.type_in("#token", &format!("{READ_TOKEN}\n"));
    browser.await_text(".top", "read-only");
    assert_eq!(browser.count("#trigger, #pause, dialog"), 0);

    // The proxy answers for a server that has gone.
    drop(server);
    browser.await_text("#notice", "sched does not answer (status 502)");
}
