//! Mail, through a real SMTP server and through `sendmail`.

use crate::servers::{MAKE_CERTIFICATE, free_port};
use crate::world::{Running, World};

fn smtp_server(world: &World, security: &str) -> (Running, u16) {
    let port = free_port();
    let arguments = ["-c", include_str!("smtp_server.py"), &port.to_string(), security];
    let server = world.start_as("smtp", world.program("/usr/bin/python3").args(arguments));
    world.await_text("smtp.out", "ready");
    (server, port)
}

#[test]
#[ignore = "needs python3-aiosmtpd"]
fn a_failures_mail_holds_that_runs_output_only() {
    let keys =
        ["append_output_to: out", "email_output_on_failure: [ops@example.com, 'Dev Team <dev@example.com>']"];
    let world = World::with_job(
        "if mkdir once 2>/dev/null; then echo first run; else echo second run; false; fi",
        &keys,
    );
    let (_server, port) = smtp_server(&world, "plain");
    let world = world.set("SCHED_SMTP_URL", &format!("smtp://127.0.0.1:{port}"));
    world.tick(0).silent();
    world.tick(1).exits(1).hides("warning");
    let mail = world.read("mail-1");
    assert!(mail.starts_with("Envelope: ops@example.com dev@example.com\r\n"), "{mail}");
    assert!(mail.contains("second run") && !mail.contains("first run") && !world.has("mail-2"), "{mail}");
}

#[test]
#[ignore = "needs python3-aiosmtpd"]
fn a_newline_cannot_add_a_header() {
    let keys = ["description: \"x\\r\\nBcc: thief@example.com\"", "email_output_to: ops@example.com"];
    let world = World::with_job(
        "printf 'Bcc: thief@example.com\\r\\n.\\r\\nRCPT TO:<thief@example.com>\\r\\nend'",
        &keys,
    );
    let (_server, port) = smtp_server(&world, "plain");
    let world = world.set("SCHED_SMTP_URL", &format!("smtp://127.0.0.1:{port}"));
    world.tick(0).silent();
    let mail = world.read("mail-1");
    let (headers, body) = mail.split_once("\r\n\r\n").unwrap();
    assert!(headers.starts_with("Envelope: ops@example.com\r\n") && !headers.contains("\nBcc"), "{mail}");
    assert!(body.contains("\r\n.\r\nRCPT") && body.contains("end"), "{mail}");
}

#[test]
#[ignore = "needs python3-aiosmtpd and openssl"]
fn the_url_gives_tls_and_the_login() {
    for (security, scheme, query) in [("tls", "smtps", ""), ("starttls", "smtp", "?tls=required")] {
        let world = World::with_job("echo hello", &["email_output_to: ops@example.com"])
            .set("SSL_CERT_FILE", "ca.pem");
        world.shell(MAKE_CERTIFICATE).ok();
        let (_server, port) = smtp_server(&world, security);
        let url = |password| format!("{scheme}://ops:{password}@localhost:{port}{query}");
        let world = world.set("SCHED_SMTP_URL", &url("hunter2"));
        world.tick(0).ok().complains("the mail server answered 535").hides("hunter2");
        let world = world.set("SCHED_SMTP_URL", &url("p%40ss%20word"));
        world.tick(1).silent();
        assert!(world.read("mail-1").contains("hello"));
    }
}

#[test]
fn without_a_url_mail_goes_to_sendmail_and_only_if_there_was_output() {
    for sender_variable in ["SCHED_MAIL_FROM", "MAILFROM"] {
        let world = World::with_job("cat words", &["email_output_to: root, ops@example.com"]);
        let path = format!("{}:/usr/bin:/bin", world.path("bin").display());
        let world = world.set("PATH", &path).set(sender_variable, "cron@example.com");
        world
            .write_program("bin/sendmail", "#!/bin/sh\necho \"$@\" >> \"$HOME/sent\"; cat >> \"$HOME/sent\"");
        world.write("words", "");
        world.tick(0).silent();
        assert!(!world.has("sent"));
        world.write("words", "hello");
        world.tick(1).silent();
        let sent = world.read("sent");
        assert!(
            sent.starts_with(
                "-i -f cron@example.com -- root@localhost ops@example.com\nFrom: cron@example.com\n"
            ) && sent.contains("\n\nhello"),
            "{sender_variable}: {sent}"
        );
    }
}

#[test]
#[ignore = "needs python3-aiosmtpd"]
fn mail_names_this_host_holds_no_bare_cr_or_nul_and_outlives_a_refused_recipient() {
    let world =
        World::with_job("printf 'x\\ra\\0b\\n'", &["email_output_to: nobody@example.com, ops@example.com"]);
    let (_server, port) = smtp_server(&world, "plain");
    let world = world.set("SCHED_SMTP_URL", &format!("smtp://127.0.0.1:{port}"));
    world.tick(0).ok().complains("the mail server answered 550 for nobody@example.com");
    let (mail, host) = (world.read("mail-1"), world.shell("uname -n").out);
    assert!(
        mail.starts_with(&format!("Envelope: ops@example.com\r\nGreeting: {}\r\n", host.trim())),
        "{mail}"
    );
    assert!(mail.contains("\r\n\r\nab\r\n") && !world.has("mail-2"), "{mail:?}");
}

#[test]
fn a_login_that_would_go_in_clear_is_warned_of() {
    let check = |url: &str| {
        World::with_job("true", &["alert_email: ops@example.com"])
            .set("SCHED_SMTP_URL", url)
            .sched(&["check"])
            .ok()
    };
    check("smtp://ops:hunter2@mail.example.com").says("add ?tls=required").hides("hunter2");
    for url in [
        "smtp://a:b@mail.example.com?tls=required",
        "smtp://a:b@localhost",
        "smtp://a:b@[::1]",
        "smtp://mail",
    ] {
        check(url).says("all is well");
    }
}

#[test]
#[ignore = "needs python3-aiosmtpd"]
fn each_recipient_of_an_alert_is_tried_until_it_has_it() {
    let keys = ["alert_email: nobody@example.com, Ops <ops@example.com>", "cron: 0 10 * * *"];
    let world = World::with_job("echo the disk is gone; test -e go", &keys);
    let world = world.set("SCHED_SMTP_URL", &format!("smtp://127.0.0.1:{}", free_port()));
    world.tick(0).exits(1).complains("`alert_email` was not delivered to Ops <ops@example.com>");
    let (_server, port) = smtp_server(&world, "plain");
    let world = world.set("SCHED_SMTP_URL", &format!("smtp://127.0.0.1:{port}"));
    for number in 1..3 {
        world
            .tick(number)
            .ok()
            .complains("to nobody@example.com: the mail server answered 550")
            .hides("ops@");
    }
    let mail = world.read("mail-1").replace("=\r\n", "");
    for text in ["Subject: [sched] shop/job on ", "exit code 1", "the disk is gone", "Next: sched logs "] {
        assert!(mail.contains(text) && !world.has("mail-2"), "no {text} in {mail}");
    }
    world.go();
    world.sched(&["test", "job"]).ok();
    assert!(world.read("mail-2").contains("has recovered"));
}
