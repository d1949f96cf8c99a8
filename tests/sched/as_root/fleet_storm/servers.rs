//! Three servers, each with a Sentinel, in the network's first three namespaces.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use super::network::Network;
use crate::fleet::Server;
use crate::world::{Ran, Running, World, within};

pub const SERVERS: usize = 3;

/// A Sentinel that has been kept from its processor does nothing for half a minute.
const SENTINEL_LIMIT: Duration = Duration::from_secs(150);

pub struct Servers<'a> {
    world: &'a World,
    network: &'a Network,
    kind: Server,
    servers: [Option<Running>; SERVERS],
    _sentinels: Vec<Running>,
}

impl<'a> Servers<'a> {
    pub fn start(world: &'a World, network: &'a Network, kind: Server) -> Self {
        let mut servers = Self { world, network, kind, servers: Default::default(), _sentinels: Vec::new() };
        (0..SERVERS).for_each(|index| servers.boot(index, 0));
        servers.await_replicas(0);
        let settings = format!(
            "protected-mode no\nport 26379\nsentinel monitor main {} 6379 2\n\
             sentinel down-after-milliseconds main 2500\nsentinel failover-timeout main 4000\n",
            Network::address(0)
        );
        for (index, member) in network.members.iter().enumerate().take(SERVERS) {
            let name = format!("sentinel-{index}");
            world.write(&format!("{name}.conf"), &settings);
            let mut sentinel = member.program(world, &kind.program());
            servers
                ._sentinels
                .push(world.start_as(&name, sentinel.args([&format!("{name}.conf"), "--sentinel"])));
        }
        servers.await_ready();
        servers
    }

    pub fn url() -> String {
        let hosts: Vec<_> = (0..SERVERS).map(Network::address).collect();
        format!("redis+sentinel://{}/main", hosts.join(","))
    }

    /// Its append-only file is never rewritten, so that it shows every write.
    pub fn boot(&mut self, index: usize, master: usize) {
        let name = format!("redis-{index}");
        let _ = fs::remove_dir_all(self.world.path(&name));
        let mut settings = format!(
            "protected-mode no\ndir {name}\nsave ''\nappendonly yes\nappendfsync no\nauto-aof-rewrite-percentage 0\n\
             repl-diskless-sync-delay 0\n"
        );
        if index != master {
            settings += &format!("replicaof {} 6379\n", Network::address(master));
        }
        self.world.write(&format!("{name}/redis.conf"), settings);
        let mut server = self.network.members[index].program(self.world, &self.kind.program());
        self.servers[index] = Some(self.world.start_as(&name, server.arg(format!("{name}/redis.conf"))));
    }

    pub fn crash(&mut self, index: usize) {
        self.servers[index] = None;
    }

    /// From the server's own namespace, which no partition cuts off.
    fn ask_at(&self, index: usize, port: &str, command: &str) -> String {
        let mut cli = self.network.members[index].program(self.world, "redis-cli");
        Ran::of(cli.args(["-p", port]).args(command.split(' '))).out
    }

    pub fn ask(&self, index: usize, command: &str) -> String {
        self.ask_at(index, "6379", command)
    }

    /// As two of the Sentinels have it.
    fn agreed_master(&self) -> Option<usize> {
        let named: Vec<_> = (0..SERVERS)
            .map(|index| self.ask_at(index, "26379", "sentinel get-master-addr-by-name main"))
            .collect();
        let votes = |index| {
            named.iter().filter(|named| named.lines().next() == Some(&Network::address(index))).count()
        };
        (0..SERVERS).find(|index| votes(*index) >= 2)
    }

    #[track_caller]
    pub fn await_master(&self, other_than: Option<usize>) -> usize {
        let mut master = None;
        let is_found = || {
            master = self.agreed_master().filter(|master| Some(*master) != other_than);
            master.is_some_and(|master| self.ask(master, "role").starts_with("master"))
        };
        within(SENTINEL_LIMIT, is_found, || {
            self.world.read("sentinel-0.out") + &self.world.read("sentinel-1.out")
        });
        master.unwrap()
    }

    fn await_replicas(&self, master: usize) {
        let info = || self.ask(master, "info replication");
        within(SENTINEL_LIMIT, || info().matches("state=online").count() == SERVERS - 1, info);
    }

    /// Until it could fail over. Gives the master.
    pub fn await_ready(&self) -> usize {
        let master = self.await_master(None);
        self.await_replicas(master);
        for index in 0..SERVERS {
            let view = || self.ask_at(index, "26379", "sentinel master main");
            within(SENTINEL_LIMIT, || view().contains("num-slaves\n2\nnum-other-sentinels\n2"), view);
        }
        master
    }

    pub fn runs_with_lost_writes(&self, old: usize, new: usize) -> HashSet<String> {
        runs_with_lost_writes(&self.writes_of_runs(old), &self.writes_of_runs(new))
    }

    /// In order.
    fn writes_of_runs(&self, index: usize) -> Vec<(String, Write)> {
        let files = fs::read_dir(self.world.path(&format!("redis-{index}/appendonlydir"))).unwrap().flatten();
        let mut files: Vec<_> = files
            .map(|file| file.path())
            .filter(|path| path.to_string_lossy().ends_with(".incr.aof"))
            .collect();
        files.sort();
        let bytes: Vec<u8> = files.iter().flat_map(|file| fs::read(file).unwrap_or_default()).collect();
        let text = String::from_utf8_lossy(&bytes);
        let words: Vec<&str> = text.split("\r\n").filter(|line| !line.starts_with(['$', '*'])).collect();
        let write = |words: &[&str]| match *words {
            ["SET", key, record, _] => {
                Some((key.strip_prefix("sched:{shop}:run:")?.to_owned(), Write::Record(record.to_owned())))
            }
            ["ZADD", "sched:{shop}:open", "99999999999999", run] => Some((run.to_owned(), Write::Queued)),
            ["ZADD", "sched:{shop}:open", until, run] => {
                Some((run.to_owned(), Write::Lease(until.to_owned())))
            }
            _ => None,
        };
        words.windows(4).filter_map(write).collect()
    }
}

/// What was written of a run.
#[derive(PartialEq, Eq, Hash)]
enum Write {
    Record(String),
    Queued,
    /// Its end, in milliseconds. So unlike the others it cannot recur after the servers have parted.
    Lease(String),
}

/// The old master's file may begin earlier than the new one's, so only what follows their last common lease counts.
fn runs_with_lost_writes(old: &[(String, Write)], new: &[(String, Write)]) -> HashSet<String> {
    let kept = HashSet::<_>::from_iter(new);
    let last_common =
        old.iter().rposition(|write| matches!(write.1, Write::Lease(_)) && kept.contains(write));
    let later = &old[last_common.expect("the servers have no lease in common")..];
    later.iter().filter(|write| !kept.contains(write)).map(|(run, _)| run.clone()).collect()
}

#[test]
fn a_write_that_recurs_on_the_old_master_hides_no_lost_one() {
    let lease = |run: &str, until: &str| (run.to_owned(), Write::Lease(until.to_owned()));
    let queued = || ("moved".to_owned(), Write::Queued);
    let old = [lease("early", "1"), lease("long", "2"), queued(), lease("long", "3"), queued()];
    assert_eq!(runs_with_lost_writes(&old, &[lease("long", "2"), queued()]), ["long".to_owned()].into());
}
