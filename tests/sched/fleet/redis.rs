//! A real Redis on loopback, and a proxy to it that can be cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::servers::free_port;
use crate::world::{Running, World, eventually};

pub struct Redis {
    pub port: u16,
    process: Option<Running>,
    pub folder: World,
}

impl Redis {
    /// Takes further lines of its configuration, in which `$PORT` is its own.
    pub fn start(settings: &str) -> Self {
        Self::start_in(World::empty(), settings)
    }

    pub fn start_in(folder: World, settings: &str) -> Self {
        let mut redis = Self { port: 0, process: None, folder };
        // Another test may take a port between its choice and its use.
        for _ in 0..5 {
            redis.port = free_port();
            let settings = format!("bind 127.0.0.1\nport $PORT\nsave ''\n{settings}\n");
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
        let mut process =
            folder.start_as("redis", folder.program("redis-server").arg("./redis.conf").args(sentinel));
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

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn ask(&self, command: &str) -> String {
        self.folder.shell(&format!("redis-cli -p {} {command}", self.port)).ok().out.trim().to_owned()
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
