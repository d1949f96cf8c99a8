//! `sched doctor`, on a host with the real cron and `crontab`.

use serde_json::Value;

use super::host::on_own_host;
use crate::fleet::Redis;
use crate::world::{World, event, schedule_file};

/// A sound installation whose first tick has come. `tick` runs the installed line as cron would, and the daemon's own
/// next minute is a while off.
const SOUND: &str = r#"
    unset SCHED_STATE_DIR
    ln -s $SCHED bin/sched
    printf '#!/bin/sh\n' > bin/backup; chmod +x bin/backup
    tick() { crontab -l | sed -n 's/^\* \* \* \* \* //p' | (cd; env -i HOME=$HOME PATH=/usr/bin:/bin sh); }
    edit() { crontab -l | sed "$1" | crontab -; }
    state=$HOME/.local/state/sched
    cd shop; sched install >/dev/null 2>&1; tick
    printf '@daily root %s\n' 'sudo -u sched npm run build' "sched trigger work -s $PWD/schedules" > /etc/cron.d/others
    start_cron '2027-01-04 10:00:01'
"#;

fn shop(keys: &[&str]) -> World {
    let world = World::empty();
    let head = "defaults: {alert_webhook: 'http://127.0.0.1:9/hook'}";
    world.write(
        "shop/schedules/main.yaml",
        schedule_file(head, &[event("backup", "backup", &[&["cron: '@yearly'"], keys].concat())]),
    );
    world
}

fn faults(json: &str) -> Vec<Value> {
    let findings: Vec<Value> = serde_json::from_str(json).unwrap_or_else(|error| panic!("{error}: {json}"));
    findings.into_iter().filter(|finding| finding["verdict"] == "fault").collect()
}

/// What to do after the doctor has named the fault.
#[derive(Clone, Copy, PartialEq)]
enum Then {
    /// Its command must leave no fault.
    RunFix,
    /// Its command opens an editor or needs a service manager, and holds this text.
    ReadFix(&'static str),
}
use Then::{ReadFix, RunFix};

/// The fault must be the only one.
fn assert_names(world: &World, (breakage, check, text, then): (&str, &str, &str, Then)) {
    let mend = r#"eval "$(python3 -c 'import json, sys; print([f["fix"] for f in json.load(sys.stdin) if f["verdict"] == "fault"][0])' < ~/before)"
        tick; sched doctor --json > ~/after"#;
    let script = format!(
        "{SOUND}\n{breakage}\nsched doctor --json > ~/before; echo $? > ~/code\n{}",
        if then == RunFix { mend } else { "" }
    );
    let ran = on_own_host(world, &script);
    let found = faults(&world.read("before"));
    let [fault] = &found[..] else { panic!("{breakage}: {found:#?}\n{ran:?}") };
    assert_eq!((fault["check"].as_str(), &*world.read("code")), (Some(check), "1\n"), "{breakage}: {fault}");
    assert!(fault["message"].as_str().unwrap().contains(text), "{breakage}: {fault}");
    assert!(!world.read("before").contains("hunter2"));
    match then {
        RunFix => assert_eq!(faults(&world.read("after")), [Value::Null; 0], "{breakage}: {fault}\n{ran:?}"),
        ReadFix(part) => assert!(fault["fix"].as_str().unwrap().contains(part), "{breakage}: {fault}"),
    }
}

#[test]
#[ignore = "needs root and Debian's cron"]
fn it_names_each_fault_of_the_crontab_line() {
    for case in [
        ("kill $daemon; wait", "daemon", "no cron daemon is running", ReadFix("cron start")),
        ("crontab -r", "install", "no crontab line", RunFix),
        ("edit 's| run | run --dry-run |'", "install", "no crontab line", RunFix),
        ("edit 's|# sched.*|>> /gone/log|'", "install", "its output goes into /gone", ReadFix("crontab -e")),
        ("edit 's|# sched.*|>> log-$(date +%F)|'", "install", "cuts it at its `%`", ReadFix("crontab -e")),
        ("edit 's|PATH|cd /gone \\&\\& &|'", "install", "/gone does not exist", ReadFix("crontab -e")),
        ("edit 's|PATH|root env &|'", "install", "the account `root`", ReadFix("crontab -e")),
        (
            "edit 'p; s|# sched.*|redis://:hunter2@host|'",
            "install",
            "a command that sched refuses",
            ReadFix("crontab -e"),
        ),
        ("edit 's/^/#/'", "install", "no crontab line", RunFix),
        ("edit 'p; s/ # .*//'", "install", "line 1 of your crontab and line 2", ReadFix("crontab -e")),
        (
            "echo \"* * * * * root cd $PWD && flock -n /run/l $SCHED run\" > /etc/cron.d/shop",
            "install",
            "more than once",
            ReadFix("+1 /etc/cron.d/shop"),
        ),
        ("edit 's|^\\*|*/5|'", "install", "runs at `*/5 * * * *`", ReadFix("crontab -e")),
        ("edit 's|/bin/sched |/gone/sched |'", "install", "/gone/sched, which does not exist", RunFix),
        (
            "mkdir ../old; cp /bin/true ../old/sched; edit 's|/bin/sched |/old/sched |'",
            "install",
            "and this binary is",
            RunFix,
        ),
        (
            "echo '* * * * * cd shop && sched run' | crontab -; sed -i 's/\"backup\"/ls/' schedules/*",
            "install",
            "`sched`, which is not on cron's PATH",
            ReadFix("crontab -e"),
        ),
        ("sched install --state-dir ~/other; tick", "install", "/other, but your commands use", RunFix),
        (
            "sched uninstall; cd; mkdir releases; mv shop releases/1; cp -r releases/1 releases/2; ln -s releases/2 shop; sched install -s releases/1/schedules; tick; cd -P shop",
            "install",
            "releases/1/schedules, not",
            RunFix,
        ),
    ] {
        assert_names(&shop(&[]), case);
    }
}

#[test]
#[ignore = "needs root and Debian's cron"]
fn it_names_each_fault_of_the_schedule_and_its_commands() {
    for case in [
        (
            "echo '  - {name: b, comand: x, cron: \"@daily\"}' >> schedules/main.yaml",
            "schedule",
            "did you mean `command`",
            ReadFix("+7 schedules/main.yaml"),
        ),
        ("edit 's|PATH=[^ ]*||'", "commands", "`backup` is not on cron's PATH", RunFix),
        ("rm ~/bin/backup", "commands", "`backup` is not on cron's PATH", ReadFix("schedules/main.yaml")),
        ("sed -i 's|\"backup\"|./dump|' schedules/*; touch dump", "commands", "not executable", RunFix),
        (
            "echo \"    ping_before: \\${URL}\" >> schedules/main.yaml; export URL=http://127.0.0.1:9",
            "commands",
            "the variable URL",
            ReadFix("main.yaml"),
        ),
        (
            "sed -i /^defaults/d schedules/*",
            "alerts",
            "nobody would hear of a failure of `backup`, since this host has no mail program",
            ReadFix("main.yaml"),
        ),
        (
            "sed -i /^defaults/d schedules/*; cp /bin/true /usr/sbin/sendmail; edit 's|# sched|>/dev/null 2>\\&1 &|'",
            "alerts",
            "redirects",
            ReadFix("main.yaml"),
        ),
    ] {
        assert_names(&shop(&[]), case);
    }
}

#[test]
#[ignore = "needs root and Debian's cron"]
fn it_names_each_fault_of_the_ticks_the_state_and_the_host() {
    let last_tick = |when| {
        format!(
            "touch -d '1 hour ago' $state/installed/*; echo $(date -d '{when}' +%s)000 0 | tee $state/apps/*/tick"
        )
    };
    let on_volume =
        "mv $state ~/kept; mkdir $state; mount -t tmpfs -o size=1m none $state; cp -a ~/kept/. $state";
    for case in [
        (&*last_tick("2 hours ago"), "ticks", "2 hours ago", ReadFix("cron restart")),
        (
            "touch -d '1 hour ago' $state/installed/*; rm -r $state/apps",
            "ticks",
            "has never seen a tick",
            ReadFix("cron restart"),
        ),
        (&last_tick("1 day"), "clock", "but a tick has seen", ReadFix("set-ntp")),
        (&format!("{on_volume}; mount -o remount,ro $state"), "state", "Read-only file system", RunFix),
        (&format!("{on_volume}; cat /dev/zero > $state/filler"), "state", "is full", ReadFix("du ")),
        (
            "rm -f $state/state.db-*; dd if=/dev/zero of=$state/state.db bs=100 count=1 conv=notrunc",
            "state",
            "is damaged",
            ReadFix("sched status"),
        ),
        (
            "rm -f $state/state.db-*; truncate -s 100 $state/state.db; sched status",
            "state",
            "remove the damaged copy",
            RunFix,
        ),
        ("echo 99 > $state/format", "state", "from a newer release", ReadFix("--state-dir")),
        (
            "unset TZ; edit 's/TZ=UTC//'; ln -sf /usr/share/zoneinfo/Gone /etc/localtime",
            "zones",
            "/etc/localtime cannot be read",
            ReadFix("set-timezone"),
        ),
        ("edit 's|TZ=UTC|TZ=Europe/Berln|'", "zones", "did you mean `Europe/Berlin`", RunFix),
    ] {
        assert_names(&shop(&[]), case);
    }
}

#[test]
#[ignore = "needs root, Debian's cron and redis-server"]
fn it_names_each_fault_of_redis() {
    let (evicting, mut gone) =
        (Redis::start("maxmemory 100mb\nmaxmemory-policy allkeys-lru"), Redis::start(""));
    gone.crash();
    let with_url = |url| format!("export SCHED_REDIS_URL={url}; edit \"1i SCHED_REDIS_URL={url}\"");
    for case in [
        (
            &*format!("export SCHED_REDIS_URL={}", evicting.url()),
            "redis",
            "not set above the crontab line",
            ReadFix("crontab -e"),
        ),
        (
            &with_url(gone.url().replace("//", "//:hunter2@")),
            "redis",
            "cannot use Redis at 127.0.0.1",
            ReadFix("crontab -e"),
        ),
        (&with_url(evicting.url()), "redis", "it evicts keys", RunFix),
    ] {
        assert_names(&shop(&["on_one_server: true"]), case);
    }
}

#[test]
#[ignore = "needs root and Debian's cron"]
fn it_passes_an_installation_that_cron_has_called_and_changes_nothing() {
    let world = shop(&["timezone: Asia/Tokyo"]);
    let script = r#"
        unset SCHED_STATE_DIR
        ln -s $SCHED bin/sched; ln -s /bin/true bin/backup
        start_cron '2027-01-04 10:00:01'
        (cd shop; sched install; sched doctor > ../new) || exit
        kill $daemon; wait; rm /run/crond.pid; start_cron '2027-01-04 10:00:55'
        until sched doctor 2>&1 | grep -q 'the last tick came' && ! pgrep -x sched >/dev/null; do sleep 0.1; done
        listing() { find shop .local /var/spool -printf '%p %s %T@ %C@\n' -type f -exec md5sum {} +; }
        listing > before; sched doctor; echo $? > code; listing > after"#;
    let ran =
        on_own_host(&world, script).complains("no schedule here; using the installed one").hides("  $ ");
    ran.says("line 1 of your crontab names this binary, schedule and state").says("cron is running");
    assert!(
        world.read("new").contains("unknown  ticks     it has only just been installed"),
        "{}",
        world.read("new")
    );
    assert!(world.read("before").contains("state.db"));
    assert_eq!((world.read("after"), &*world.read("code")), (world.read("before"), "0\n"));
}

#[test]
#[ignore = "needs root and Debian's cron"]
fn it_takes_lines_that_were_written_by_hand() {
    for (line, verdict) in [
        ("PATH=$HOME/bin:$PATH flock -n ~/lock sched run -s ~/shop/schedules/main.yaml", "ok"),
        ("cd $HOME/shop; . ~/profile; ~/bin/sched schedule:run 2>&1 | logger", "ok"),
        ("bash -lc \"cd shop && ~/bin/sched run\"", "ok"),
        ("export SCHED_SCHEDULE=shop/schedules PATH=$HOME/bin:$PATH; bin/sched run", "ok"),
        ("bin/sched run -s shop/schedules/*.yaml", "unknown"),
        ("~/tick.sh", "unknown"),
    ] {
        let script =
            format!("{SOUND}\nsched uninstall >&2; echo '* * * * * {line}' | crontab -; sched doctor --json");
        let findings: Vec<Value> = on_own_host(&shop(&[]), &script).ok().json();
        assert_eq!(
            (&findings[1]["check"], &findings[1]["verdict"]),
            (&"install".into(), &verdict.into()),
            "{line}"
        );
    }
}

#[test]
#[ignore = "needs root and Debian's cron"]
fn it_looks_for_a_supercronic_job_in_the_folder_of_its_line() {
    let world = World::empty();
    world.write("app/tab", "@daily ./job\n");
    world.write_program("app/job", "#!/bin/sh");
    let script = "(cd app; $SCHED install --crontab tab --dialect supercronic); $SCHED doctor";
    on_own_host(&world, script).says("ok       commands");
}

#[test]
#[ignore = "needs root"]
fn its_way_to_alerts_for_a_crontab_keeps_the_user_column() {
    let world = World::empty();
    world.write("tab", "@daily root true\n");
    on_own_host(&world, "$SCHED doctor --system-crontab tab").says("sched import crontab tab --system >");
}

#[test]
#[ignore = "needs root"]
fn it_does_not_pass_commands_whose_env_file_it_cannot_read() {
    let world = shop(&["env_file: .env"]);
    let script = "chmod 755 .; cp $SCHED bin; install -m 600 /dev/null shop/.env; cd shop";
    on_own_host(&world, &format!("{script}; {} sched doctor", super::AS_NOBODY)).says("unknown  commands");
}

#[test]
#[ignore = "needs root"]
fn it_knows_a_daemon_and_a_unit() {
    let world = shop(&[]);
    let script = r#"
        ln -s /bin/true bin/backup; cd shop
        timeout 100 $SCHED work >/dev/null & until [ -e ../state/apps/*/tick ]; do sleep 0.05; done
        $SCHED doctor > ../daemon; echo $? >> ../codes
        $SCHED install --systemd; $SCHED doctor > ../no-systemd; echo $? >> ../codes
        mkdir -p /run/systemd/system; printf '#!/bin/sh\n[ "$2" = is-active ]' > ../bin/systemctl; chmod +x ../bin/systemctl
        $SCHED doctor > ../disabled; echo $? >> ../codes"#;
    on_own_host(&world, script);
    assert_eq!(world.lines("codes"), ["0", "1", "1"], "{}", world.read("daemon"));
    for (file, text) in [
        ("daemon", "`sched work` (pid"),
        ("no-systemd", "systemd is not running"),
        ("disabled", "$ systemctl enable --now sched-shop-"),
    ] {
        assert!(world.read(file).contains(text), "{}", world.read(file));
    }
}

#[test]
#[ignore = "needs root and Debian's cron"]
fn it_finds_the_state_of_a_daemon_whose_account_has_no_home() {
    let world = shop(&[]);
    let script = r#"
        ln -s /bin/true bin/backup; cp $SCHED bin/sched; mkdir -m 777 temporary; chmod -R a+rX .
        homeless="setpriv --reuid=54321 --regid=54321 --clear-groups env -i HOME=/ PATH=$PATH TMPDIR=$PWD/temporary"
        cd shop; timeout 100 $homeless sched work >/dev/null &
        timeout 60 sh -c 'until [ -e ../temporary/sched-54321/apps/*/tick ]; do sleep 0.05; done'
        $homeless sched doctor --json > ../findings"#;
    let ran = on_own_host(&world, script);
    assert_eq!(faults(&world.read("findings")), [Value::Null; 0], "{ran:?}");
    assert!(world.read("findings").contains("temporary/sched-54321 can be written"), "{ran:?}");
}

#[test]
#[ignore = "needs root and Debian's cron"]
fn it_judges_the_state_with_the_rights_of_the_lines_account() {
    let breakage = "crontab -l | sed 's/\\* PATH/* nobody PATH/' > /etc/cron.d/shop; crontab -r; chmod 755 ~ ~/.local ~/.local/state";
    assert_names(&shop(&[]), (breakage, "state", "Permission denied", RunFix));
}
