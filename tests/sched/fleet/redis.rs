//! A real Redis on loopback, and a proxy to it that can be cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use rustix::process::Signal;

use crate::servers::free_port;
use crate::world::{Ran, Running, World, eventually};

#[derive(Clone, Copy)]
pub enum Server {
    /// Redis 7.0
    Debian,
    Redis62,
    Valkey,
}

impl Server {
    pub fn program(self) -> String {
        static FOLDER: LazyLock<String> = LazyLock::new(|| {
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/unpack-servers");
            Ran::of(&mut Command::new(script)).ok().out.trim().to_owned()
        });
        match self {
            Self::Debian => "redis-server".to_owned(),
            Self::Redis62 => format!("{}/redis-6.2/bin/redis-server", *FOLDER),
            Self::Valkey => format!("{}/valkey/bin/valkey-server", *FOLDER),
        }
    }
}

/// The line of redis.conf that the manual gives for the user `sched`.
pub fn documented_user(password: &str) -> String {
    let manual = include_str!("../../../docs/reference/cluster.md");
    manual.lines().find(|line| line.starts_with("user sched ")).unwrap().replace("PASSWORD", password)
}

/// That of release 92f9112.
pub const RELEASED_USER: &str =
    "user sched on >secret ~sched:* +@read +@write +@scripting +@connection +time -@dangerous";

pub struct Redis {
    pub port: u16,
    server: Server,
    process: Option<Running>,
    pub folder: World,
}

impl Redis {
    /// Takes further lines of its configuration, in which `$PORT` is its own and `$OTHER_PORT` is free.
    pub fn start(settings: &str) -> Self {
        Self::start_as(Server::Debian, settings)
    }

    pub fn start_as(server: Server, settings: &str) -> Self {
        Self::start_in(World::empty(), server, settings)
    }

    /// Once it has the master's data.
    pub fn replica_of(master: &Self, settings: &str) -> Self {
        master.ask("config set repl-diskless-sync-delay 0");
        let replica = Self::start(&format!("replicaof 127.0.0.1 {}\n{settings}", master.port));
        master.await_answer("info replication", "state=online");
        replica.await_answer("info replication", "master_link_status:up");
        replica
    }

    /// It calls the master `main`.
    pub fn sentinel_of(master: &Self, settings: &str) -> Self {
        Self::start(&format!("sentinel monitor main 127.0.0.1 {} 1\n{settings}", master.port))
    }

    pub fn start_in(folder: World, server: Server, settings: &str) -> Self {
        let mut redis = Self { port: 0, server, process: None, folder };
        // Another test may take a port between its choice and its use.
        for _ in 0..5 {
            redis.port = free_port();
            let settings = format!("bind 127.0.0.1\nport $PORT\nsave ''\n{settings}\n");
            let settings = settings.replace("$OTHER_PORT", &free_port().to_string());
            redis.folder.write("redis.conf", settings.replace("$PORT", &redis.port.to_string()));
            if redis.boot() {
                return redis;
            }
        }
        panic!(
            "redis-server did not start: {}",
            redis.folder.read("redis.out") + &redis.folder.read("redis.err")
        );
    }

    /// Says whether it came up.
    pub fn boot(&mut self) -> bool {
        let folder = &self.folder;
        let sentinel = folder.read("redis.conf").contains("sentinel monitor").then_some("--sentinel");
        let mut process = folder
            .start_as("redis", folder.program(&self.server.program()).arg("./redis.conf").args(sentinel));
        let ready =
            || ["Ready to accept", "+monitor"].iter().any(|sign| folder.read("redis.out").contains(sign));
        eventually(|| ready() || process.0.try_wait().unwrap().is_some(), || folder.read("redis.out"));
        self.process = Some(process);
        ready()
    }

    /// `kill -9`
    pub fn crash(&mut self) {
        self.process = None;
    }

    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().unwrap().signal(signal);
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn ask(&self, command: &str) -> String {
        self.folder.shell(&format!("redis-cli -p {} {command}", self.port)).ok().out.trim().to_owned()
    }

    #[track_caller]
    pub fn await_answer(&self, command: &str, text: &str) {
        eventually(|| self.ask(command).contains(text), || format!("no {text:?} in {}", self.ask(command)));
    }

    /// The number after this label in `INFO`, or 0 if it has none.
    pub fn figure(&self, label: &str) -> u64 {
        let info = self.ask("info all");
        let line = info.lines().find_map(|line| line.strip_prefix(label));
        line.map_or(0, |line| line.split(',').next().unwrap().trim().parse().unwrap())
    }

    /// How often the script has been called.
    pub fn calls(&self) -> u64 {
        self.figure("cmdstat_evalsha:calls=")
    }
}

/// While it is cut it swallows whatever is sent, as a broken network does.
pub struct Proxy {
    pub url: String,
    is_cut: Arc<AtomicBool>,
}

impl Proxy {
    pub fn to(redis: &Redis) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { url: format!("redis://{}", listener.local_addr().unwrap()), is_cut: Arc::default() };
        let (port, is_cut) = (redis.port, proxy.is_cut.clone());
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                for (from, to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    let is_cut = is_cut.clone();
                    std::thread::spawn(move || forward(from, to, &is_cut));
                }
            }
        });
        proxy
    }

    pub fn set_cut(&self, is_cut: bool) {
        self.is_cut.store(is_cut, Ordering::SeqCst);
    }
}

fn forward(mut from: TcpStream, mut to: TcpStream, is_cut: &AtomicBool) {
    let (mut buffer, mut broken) = ([0; 65536], false);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        broken |= is_cut.load(Ordering::SeqCst);
        if !broken && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
