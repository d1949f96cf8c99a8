//! Running a test among mounts and processes of its own, so that every process it can see is one that it started.

use std::process::Command;
use std::{env, fs};

use crate::world::Ran;

/// Runs the calling test again within new namespaces, and only there calls `test`.
pub fn isolated(test: impl FnOnce()) {
    if env::var_os("STORM_IS_ISOLATED").is_some() {
        return test();
    }
    let mut again = Command::new("unshare");
    // The shell is PID 1 there, and reaps the orphans.
    again.args(["--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-c", "\"$@\"; exit", "sh"]);
    again.arg(env::current_exe().unwrap()).args([
        "--ignored",
        "--nocapture",
        "--exact",
        std::thread::current().name().unwrap(),
    ]);
    print!("{}", Ran::of(again.env("STORM_IS_ISOLATED", "1")).ok().says("1 passed").out);
}

/// The processes whose command line has this text.
pub fn processes(text: &str) -> Vec<String> {
    let pids = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name().into_string().unwrap());
    let line = |pid: &String| fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    pids.filter(|pid| pid.parse::<u32>().is_ok() && line(pid).contains(text)).collect()
}
