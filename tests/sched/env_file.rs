//! `env_file`, as a run reads it and as `check` does.

use serde_json::Value;

use crate::world::{Ran, World, column};

fn with_env(text: impl AsRef<[u8]>) -> World {
    let world = World::with_job("printf '%s|%s' \"$A\" \"$B\"", &["env_file: .env"]).set("SET", "yes");
    world.write(".env", text);
    world
}

#[test]
fn each_line_is_read_as_it_is_meant() {
    for (text, expected) in [
        (&b"A=\"pa${ss\"\nB=1\nC=${SET}\n"[..], "pa${ss|1"),
        (b"A=\"\\t\"", "\\t|"),
        (b"SET\nA\nB=${SET}", "|yes"),
        (b"# f\xfcr\nA=1 # f\xfcr\nB='2' # \xe9", "1|2"),
        (b"A=${X-d}\nB=${SET:?e}", "d|yes"),
    ] {
        assert_eq!(with_env(text).sched(&["test", "job"]).ok().out, expected);
    }
}

#[test]
fn a_line_that_fails_a_run_is_found_by_check() {
    for (text, cause) in [
        (&b"A=1\nB=${X:?ask ops}"[..], ".env:2: `X` is not set: ask ops"),
        (b"A=1\nB=hunter2\xfc", ".env:2: the value is in another encoding"),
        (b"A=hunter2\0", ".env:1: the value holds a NUL byte"),
        (b"A=\"hunter2\nB=1", ".env:1: a quote is never closed"),
    ] {
        let world = with_env(text);
        world.sched(&["check", "--strict"]).exits(2).says(cause).says("bad_env_file").hides("hunter2");
        world.tick(0).exits(1).complains(cause).hides("hunter2");
    }
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn check_warns_exactly_where_phpdotenv_reads_a_line_otherwise() {
    const PHP: &str = "require 'Dotenv/autoload.php';
        Dotenv\\Dotenv::createImmutable('.')->load(); echo ($_ENV['A'] ?? '') . '|' . ($_ENV['B'] ?? '');";
    let values = r#"plain|pa$$word|a#b|#fff|a # b|two words|"two words"|'${SET} \n'|"\t"|"\n\\\"\$"|"C:\dir"|${SET}/a|"${SET}"|${UNSET}|${X-d}|${SET:-d}|"pa${ss"|a${|"a#b" # c||''|a=b|a\tb|"f ü r""#;
    let others = [
        "A=\"two\nlines\"",
        "A='two\nlines'",
        "export AB = 1\nA=${AB}",
        "A",
        "B=1\nA=${B}",
        "A=1\nA=2",
        "x-y=1",
    ];
    for text in values.split('|').map(|value| format!("A={value}")).chain(others.map(String::from)) {
        let world = with_env(&text);
        world.write("artisan", "");
        let (ours, theirs) =
            (world.sched(&["test", "job"]).ok(), Ran::of(world.program("php").args(["-r", PHP])));
        let warnings = column(&world.sched(&["check", "--json"]).json::<Vec<Value>>(), "message");
        let expected = match theirs.code {
            0 if theirs.out == ours.out => None,
            0 => Some("reads this otherwise"),
            _ => Some("refuses").filter(|_| (theirs.out + &theirs.err).contains("InvalidFileException")),
        };
        assert!(
            warnings.len() == expected.iter().len() && warnings.concat().contains(expected.unwrap_or("")),
            "{text}: {warnings:?}"
        );
    }
    with_env("A=two words").sched(&["check", "--strict"]).ok();
}
