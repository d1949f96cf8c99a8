//! Counting a command's instructions and system calls, which vary far less between runs than its time.

use std::collections::HashSet;
use std::fs;
use std::process::Command;

use crate::measure::{Project, time};

/// Of the command's own process, with all its threads. Callgrind cannot follow a detached supervisor.
pub fn instructions(project: &Project, command: &Command) -> f64 {
    let tool = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null", "--log-file=callgrind.log"];
    time(project.wrap(&tool, command));
    let log = fs::read_to_string(project.path("callgrind.log")).unwrap();
    let mut counts = log.lines().filter_map(|line| line.split_once("Collected : "));
    counts.next_back().unwrap().1.trim().parse().unwrap()
}

/// Of the command and its detached supervisors. Those that a job's shell makes are left out.
pub fn system_calls(project: &Project, command: &Command) -> f64 {
    time(project.wrap(&["strace", "--follow-forks", "--output=strace.log"], command));
    let log = fs::read_to_string(project.path("strace.log")).unwrap();
    let (mut count, mut shells) = (0, HashSet::new());
    for (pid, line) in log.lines().filter_map(|line| line.split_once(' ')) {
        // The other lines tell of signals and exits, or end a call that an earlier line began.
        let line = line.trim_start();
        count += usize::from(line.starts_with(char::is_alphabetic) && !shells.contains(pid));
        if line.starts_with("execve(\"/bin/sh\"") {
            shells.insert(pid);
        }
    }
    count as f64
}
