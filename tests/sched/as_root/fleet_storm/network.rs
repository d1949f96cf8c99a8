//! Network namespaces of the test's own, joined by a bridge in a further one. The machine's own network is not
//! touched, and the kernel removes a namespace with its last process.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::world::{Ran, Running, World, eventually};

pub struct Namespace {
    /// It ends when this process does, since it reads a pipe.
    holder: Running,
    identity: PathBuf,
}

impl Namespace {
    fn new(world: &World) -> Self {
        let mut holder = world.program("unshare");
        let holder = world.start_as("holder", holder.args(["--net", "cat"]).stdin(Stdio::piped()));
        let identity = || fs::read_link(format!("/proc/{}/ns/net", holder.0.id())).unwrap();
        eventually(|| identity() != fs::read_link("/proc/self/ns/net").unwrap(), || world.read("holder.err"));
        Self { identity: identity(), holder }
    }

    pub fn program(&self, world: &World, program: &str) -> Command {
        let mut command = world.program("nsenter");
        command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        command.arg(format!("--net=/proc/{}/ns/net", self.holder.0.id())).arg(program);
        command
    }

    fn shell(&self, world: &World, script: &str) {
        Ran::of(self.program(world, "sh").args(["-ec", script])).ok();
    }

    /// To every process in it but its holder. Only this test can have put one there.
    pub fn signal(&self, signal: Signal) {
        let mut signalled = vec![Pid::from_child(&self.holder.0)];
        // One may fork before its signal arrives.
        loop {
            let entries = fs::read_dir("/proc").unwrap().flatten();
            let inside = entries.filter(|entry| {
                fs::read_link(entry.path().join("ns/net")).is_ok_and(|net| net == self.identity)
            });
            let pids = inside.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
            let new: Vec<Pid> = pids.filter(|pid| !signalled.contains(pid)).collect();
            new.iter().for_each(|pid| _ = kill_process(*pid, signal));
            if new.is_empty() || signal == Signal::CONT {
                return;
            }
            signalled.extend(new);
        }
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

#[derive(Clone, Copy)]
pub enum Side {
    Main,
    /// Those on it reach only each other.
    Island,
}

pub struct Network {
    /// It is on the main side.
    pub switch: Namespace,
    pub members: Vec<Namespace>,
}

impl Network {
    pub fn new(world: &World, members: usize) -> Self {
        let switch = Namespace::new(world);
        let bridges = "for bridge in main island; do ip link add name $bridge up type bridge; done
            ip address add 10.0.0.254/24 dev main";
        switch.shell(world, bridges);
        let join = |index| {
            let member = Namespace::new(world);
            let pid = member.holder.0.id();
            switch.shell(
                world,
                &format!("ip link add port{index} up master main type veth peer name eth0 netns {pid}"),
            );
            let address = Self::address(index);
            member.shell(
                world,
                &format!("ip address add {address}/24 dev eth0; ip link set eth0 up; ip link set lo up"),
            );
            member
        };
        Self { members: (0..members).map(join).collect(), switch }
    }

    pub fn address(member: usize) -> String {
        format!("10.0.0.{}", member + 1)
    }

    pub fn connect(&self, world: &World, member: usize, side: Side) {
        let bridge = match side {
            Side::Main => "main",
            Side::Island => "island",
        };
        self.switch.shell(world, &format!("ip link set port{member} master {bridge}"));
    }
}
