//! A run's output in the browser.

use serde_json::json;

use super::Server;
use crate::world::World;

const NEVER: &str = "frequency: never";

#[test]
#[ignore = "needs chromium"]
fn it_shows_live_as_on_a_terminal() {
    let script = r#"
        export TERM=xterm-256color
        echo "$(tput bold; tput setaf 1)red$(tput sgr0) plain"
        printf '\033]8;;https://example.com/a?b=1\033\\report\033]8;;\033\\ \033]8;;javascript:alert(1)\007forged\033]8;;\007\n'
        printf 'done 10%%\rdone 50%%\033[3'
        $AWAIT_GO
        printf '2m\rdone 100%%\033[m\n<b>see</b> (http://example.com/b_(c)).\n'"#;
    let world = World::with_job(script, &[NEVER]);
    let server = Server::start(&world);
    let browser = server.browser_at(&format!("run?id={}", server.trigger("job")));
    browser.await_text("#output", "done 50%");
    assert_eq!(browser.text("#output"), "red plain\nreport forged\ndone 50%");
    browser.evaluate(
        "((line) => getSelection().setBaseAndExtent(line, 1, line, 6))(output.firstChild.childNodes[1])",
    );
    world.go();
    browser.await_text(
        "#output",
        "red plain\nreport forged\ndone 100%\n<b>see</b> (http://example.com/b_(c)).\n",
    );
    assert_eq!(browser.evaluate("getSelection().toString()"), "plain");
    let spans = "[...output.querySelectorAll('span')].map((one) => [one.innerText, getComputedStyle(one).color, getComputedStyle(one).fontWeight])";
    let (red, green, plain) = ("rgb(255, 123, 130)", "rgb(99, 212, 141)", "rgb(223, 228, 236)");
    assert_eq!(
        browser.evaluate(spans),
        json!([["red", red, "700"], ["forged", plain, "400"], ["done 100%", green, "400"]])
    );
    let links = browser.evaluate("[...output.querySelectorAll('a')].map((link) => link.href)");
    assert_eq!(
        (links, browser.errors()),
        (json!(["https://example.com/a?b=1", "http://example.com/b_(c)"]), json!([]))
    );
}

#[test]
#[ignore = "needs chromium"]
fn it_is_the_same_wherever_the_reads_end() {
    let cases = [
        ("10%\r50%\r100%\r\ndone", "100%\ndone"),
        ("abcdef\rxy", "xycdef"),
        ("a long frame\r\x1b[Kshort\n", "short\n"),
        ("a long frame\x1b[1G\x1b[2Kshort", "short"),
        ("abcdef\x1b[3D\x1b[1K", "    ef"),
        ("a 0%\nb 0%\n\x1b[2Aa 99%\n\x1b[Kb 5%\n", "a 99%\nb 5%\n"),
        ("one\ntwo\nthree\x1b[2F\x1b[Jnew\n", "new\n"),
        ("\x1b[?25l\x1b7one\x1b8two\x1b[?25h\x1b[3Cx", "two   x"),
        ("kept\n\x1b[H\x1b[2Jafter clear", "kept\nafter clear"),
        ("\x1b[38;2;1;2;3;1mr\x1b[38:5:9mg\x1b(B\x1b[mb", "rgb"),
        ("\x1b]0;title\x07a\0b\x07\tc\x08d\x7f\x1bPq\x1b\\", "ab      d"),
        ("a\tb\tc\rXXXX", "XXXX    b       c"),
        ("日本語\rab\n日本語\ra\n🚀🚀 go\r>", "ab本語\na 本語\n> 🚀 go"),
        ("abcdef\r\x1b[2X", "  cdef"),
        ("\x1b]never closed\nnext", "never closed\nnext"),
        ("größer € 🙂\rG", "Größer € 🙂"),
        ("\x1b[999999999A\x1b[999999999Bx\x1b[999999999Dy", "y"),
    ];
    let world = World::with_job("true", &[]);
    let server = Server::start(&world);
    let browser = server.browser_at("");
    for (output, expected) in cases {
        let script = format!(
            "import('./scripts/terminal.js').then(({{ Terminal }}) => {{
                const [bytes, results] = [new TextEncoder().encode({}), new Map()];
                for (let read = 1; read <= bytes.length; read++) {{
                    const [element, decoder] = [document.createElement('div'), new TextDecoder()];
                    const terminal = new Terminal(element);
                    for (let at = 0; at < bytes.length; at += read) terminal.write(decoder.decode(bytes.slice(at, at + read), {{ stream: true }}));
                    results.set(element.innerHTML, element.textContent);
                }}
                return [...results.values()];
            }})",
            json!(output)
        );
        assert_eq!(browser.evaluate(&script), json!([expected]), "{output:?}");
    }
}

#[test]
#[ignore = "needs chromium"]
fn a_large_log_is_followed_in_bounded_blocks_searched_and_downloaded() {
    let chunk = "seq -f \"line %g of part $part, padded to some length\" 10000";
    let script = format!(
        "printf '\\033[1mThe Start\\033[m\\n'; for part in $(seq 9); do {chunk}; until [ -e next-$part ] || [ ! -e schedules ]; do sleep 0.02; done; done; echo the end"
    );
    let world = World::with_job(&script, &[NEVER]);
    let server = Server::start(&world);
    let browser = server.browser_at(&format!("run?id={}", server.trigger("job")));
    for part in 1..=9 {
        browser.await_true(&format!("output.lastChild.textContent.includes('line 10000 of part {part}')"));
        world.write(&format!("next-{part}"), "");
    }
    browser.await_true("output.textContent.endsWith('the end\\n') && output.scrollHeight - output.scrollTop < output.clientHeight + 30");
    assert_eq!(
        browser.evaluate("output.textContent.length <= 3 << 20 && output.querySelectorAll('*').length < 500"),
        true
    );
    browser.await_text("#output-notice", "The start is no longer shown here");

    browser.type_in("#find input", "LINE 777 of part");
    browser.await_text("#find output", "1 of 7");
    browser.type_in("#find input", "\n");
    browser.await_text("#find output", "2 of 7");
    browser.await_true("document.elementFromPoint(...((mark) => [mark.x + 5, mark.y + 5])(document.querySelector('mark').getBoundingClientRect()))?.localName === 'mark'");
    assert_eq!(browser.evaluate("document.querySelector('mark').nextSibling.data.slice(0, 3)"), " 4,");
    browser.type_in("#find input", "(");
    browser.await_text("#find output", "No match");

    let saved = "fetch(download.href).then((reply) => reply.text()).then((text) => [text.slice(0, 10), text.slice(-8), download.download.slice(0, 4)])";
    assert_eq!(browser.evaluate(saved), json!(["The Start\n", "the end\n", "job-"]));
}
