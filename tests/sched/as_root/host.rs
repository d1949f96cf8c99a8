//! A host of the test's own: its processes, /etc, /run, /var/spool and /usr/sbin are apart from the machine's, and it
//! has Debian's cron and BusyBox.

use std::process::Command;
use std::sync::LazyLock;

use crate::clock::PRELOAD;
use crate::world::{Ran, World};

static CRONS: LazyLock<String> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/unpack-crons");
    Ran::of(&mut Command::new(script)).ok().out.trim().to_owned()
});

/// Root's home is the test's folder. `start_cron TIME` starts the daemon with its clock at that time.
const SETUP: &str = r#"
    set -e
    mkdir -p host/etc host/sbin bin
    mount -t tmpfs none host/etc
    cp -a /etc/. host/etc
    cp -a /usr/sbin/nologin host/sbin
    cp "$CRONS"/* bin
    rm -rf host/etc/cron* host/etc/environment host/etc/sched host/etc/systemd/system/*
    mkdir host/etc/cron.d
    sed -i "s|^\(root:\([^:]*:\)\{4\}\)[^:]*|\1$HOME|" host/etc/passwd
    echo 'crontab:x:64124:' >> host/etc/group
    mount --bind host/etc /etc
    mount --bind host/sbin /usr/sbin
    mount -t tmpfs none /run
    mount -t tmpfs none /var/spool
    mkdir -p /var/spool/cron/crontabs
    PATH=$HOME/bin:$PATH
    start_cron() {
        LD_PRELOAD=$PRELOAD FAKETIME="@$1" NO_FAKE_STAT=1 cron -f &
        daemon=$!
        until [ -s /run/crond.pid ]; do sleep 0.02; done
    }
    set +e
"#;

/// All that the script starts ends with it.
pub fn on_own_host(world: &World, script: &str) -> Ran {
    let mut command = world.program("timeout");
    command.args(["-s", "KILL", "200", "unshare", "--mount", "--pid", "--kill-child", "--mount-proc"]);
    command.args(["sh", "-c", &format!("{SETUP}\n{script}")]);
    Ran::of(command.env("CRONS", &*CRONS).env("PRELOAD", &*PRELOAD))
}
