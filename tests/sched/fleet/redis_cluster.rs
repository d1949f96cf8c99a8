//! A real Redis Cluster of three masters: its URLs, its failovers and its resharding.

use rustix::process::Signal;

use super::executors::routed;
use super::faults::{EXCLUSIVE, LOCKED};
use super::redis::documented_user;
use super::{Redis, Server};
use crate::servers::MAKE_CERTIFICATE;
use crate::world::{Running, World, column, event, eventually};

const SETTINGS: &str = "cluster-enabled yes\ncluster-port $OTHER_PORT\nrepl-diskless-sync-delay 0\nhz 50";

pub struct RedisCluster {
    /// The first three start as masters.
    nodes: Vec<Redis>,
    server: Server,
    settings: String,
}

impl RedisCluster {
    pub fn start(server: Server, settings: &str) -> Self {
        let mut cluster = Self { nodes: Vec::new(), server, settings: format!("{SETTINGS}\n{settings}") };
        for (epoch, range) in ["0 5460", "5461 10922", "10923 16383"].iter().enumerate() {
            let node = Redis::start_as(server, &cluster.settings);
            node.ask(&format!("cluster addslotsrange {range}"));
            node.ask(&format!("cluster set-config-epoch {}", epoch + 1));
            cluster.add(node);
        }
        cluster.nodes.iter().for_each(|node| node.await_answer("cluster info", "cluster_state:ok"));
        cluster
    }

    pub fn url(&self) -> String {
        let hosts: Vec<_> = self.nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)).collect();
        format!("redis+cluster://{}", hosts.join(","))
    }

    fn add(&mut self, node: Redis) {
        let settings = node.folder.read("redis.conf");
        let bus = settings.lines().find_map(|line| line.strip_prefix("cluster-port ")).unwrap();
        for other in &self.nodes {
            other.ask(&format!("cluster meet 127.0.0.1 {} {bus}", node.port));
        }
        self.nodes.push(node);
    }

    /// The index of the first master of this app, and its hash slot.
    fn place_of(&self, app: &str) -> (usize, u32) {
        let slot: u32 = self.nodes[0].ask(&format!("cluster keyslot {app}")).parse().unwrap();
        ([5460, 10922].iter().filter(|last| slot > **last).count(), slot)
    }

    fn add_replica_of(&mut self, master: usize) {
        let id = self.nodes[master].ask("cluster myid");
        self.add(Redis::start_as(self.server, &self.settings));
        let replica = self.nodes.last().unwrap();
        replica.await_answer(&format!("cluster replicate {id}"), "OK");
        replica.await_answer("info replication", "master_link_status:up");
        let id = replica.ask("cluster myid");
        self.nodes.iter().for_each(|node| node.await_answer("cluster slots", &id));
    }
}

fn start_executor(world: &World) -> Running {
    let executor = world.start(&["work", "--executor", "--node", "a", "--state-dir", "executor"]);
    world.await_text("work.out", "joined shop");
    executor
}

#[test]
#[ignore = "needs redis-server"]
fn a_failover_is_followed_even_if_the_url_names_only_the_master_that_died() {
    let mut cluster = RedisCluster::start(Server::Debian, "cluster-node-timeout 1500");
    let (master, _) = cluster.place_of("shop");
    cluster.add_replica_of(master);
    let only_master = format!("redis+cluster://127.0.0.1:{}", cluster.nodes[master].port);
    let world = World::with_events(&[routed("job", EXCLUSIVE, "first", &[LOCKED])]);
    let world = world.set("SCHED_REDIS_URL", &only_master).set("SCHED_REDIS_LEASE", "60s");
    let _executor = start_executor(&world);
    let world = world.set("SCHED_REDIS_URL", &cluster.url());
    world.tick(0).silent();
    world.pids(0);
    assert!(cluster.nodes[master].figure("cmdstat_wait:calls=") > 0);

    cluster.nodes[master].crash();
    eventually(|| world.read("work.out").matches("joined shop").count() > 1, || world.read("work.err"));
    eventually(|| world.tick(0).code == 0, || world.tick(0).err);
    eventually(|| world.tick(1).code == 0, || world.tick(1).err);
    world.await_outcomes(&["running", "skipped"]);
    world.go();
    world.await_outcomes(&["succeeded", "skipped"]);
    world.tick(2).silent();
    world.await_outcomes(&["succeeded", "skipped", "succeeded"]);
}

#[test]
#[ignore = "needs redis-server and micromamba"]
fn no_slot_runs_again_while_the_apps_keys_move_to_another_master() {
    for server in [Server::Debian, Server::Valkey] {
        let cluster = RedisCluster::start(server, "");
        let (master, slot) = cluster.place_of("shop");
        let (from, to) = (&cluster.nodes[master], &cluster.nodes[(master + 1) % 3]);
        let world = World::with_events(&[routed("job", "echo $SCHED_SLOT >> ran", "first", &[])]);
        let world = world.set("SCHED_REDIS_URL", &cluster.url());
        let _executor = start_executor(&world);
        world.tick(0).silent();
        world.await_outcomes(&["succeeded"]);

        let (from_id, to_id) = (from.ask("cluster myid"), to.ask("cluster myid"));
        to.ask(&format!("cluster setslot {slot} importing {from_id}"));
        from.ask(&format!("cluster setslot {slot} migrating {to_id}"));
        let migrate = |key: &str| from.ask(&format!("migrate 127.0.0.1 {} '{key}' 0 5000", to.port));
        assert_eq!(migrate("sched:{shop}:claims:job"), "OK");
        let refusals = || from.figure("total_error_replies:");
        let before = refusals();
        let mut ticks = [0, 1].map(|number| world.start_tick(number));
        eventually(|| refusals() > before + 20, || from.ask("info errorstats"));
        from.ask(&format!("cluster getkeysinslot {slot} 1000")).lines().for_each(|key| drop(migrate(key)));
        for node in [to, from] {
            node.ask(&format!("cluster setslot {slot} node {to_id}"));
        }

        assert_eq!(ticks.each_mut().map(Running::code), [0, 0], "{}", world.read("run.err"));
        world.await_outcomes(&["succeeded"; 2]);
        assert_eq!(world.lines("ran"), ["2026-01-05T10:00:00Z", "2026-01-05T10:01:00Z"]);
        assert_eq!(from.ask("dbsize"), "0");
    }
}

#[test]
#[ignore = "needs redis-server"]
fn apps_spread_over_the_masters_and_one_that_hangs_holds_up_only_its_own() {
    let cluster = RedisCluster::start(Server::Debian, &documented_user("secret"));
    let url = cluster.url().replace("://", "://sched:secret@");
    let world = World::empty().set("SCHED_REDIS_URL", &url);
    let apps = ["b", "c", "a"];
    assert_eq!(apps.map(|app| cluster.place_of(app).0), [0, 1, 2]);
    for app in apps {
        let job = event("job", "echo $SCHED_APP >> ran", &["on_one_server: true"]);
        world.write(&format!("schedules/{app}.yaml"), format!("app: {app}\nevents:\n{job}"));
    }
    world.tick(0).silent();
    let everywhere: Vec<_> = world.shell("cd / && $SCHED history --json --state-dir $HOME/other").json();
    assert_eq!(column(&everywhere, "app"), ["c", "b", "a"]);

    cluster.nodes[0].signal(Signal::STOP);
    world.tick(1).exits(1).complains("b/job did not run here");
    assert_eq!(world.lines("ran")[3..], ["a", "c"]);
}

#[test]
#[ignore = "needs redis-server and openssl"]
fn a_cluster_is_reached_over_tls() {
    let folder = World::empty();
    folder.shell(MAKE_CERTIFICATE).ok();
    let tls = "port 0\ntls-port $PORT\ntls-cert-file cert.pem\ntls-key-file key.pem\ntls-auth-clients no\n\
               tls-ca-cert-file ca.pem\ntls-cluster yes";
    let node = Redis::start_in(folder, Server::Debian, &format!("{SETTINGS}\n{tls}"));
    node.ask("--tls --cacert ca.pem cluster addslotsrange 0 16383");
    node.await_answer("--tls --cacert ca.pem cluster info", "cluster_state:ok");
    let world = World::with_job("true", &["on_one_server: true"])
        .set("SCHED_REDIS_URL", &format!("rediss+cluster://localhost:{}", node.port));
    world.tick(0).exits(1).complains("certificate");
    let world = world.set("SSL_CERT_FILE", node.folder.path("ca.pem").to_str().unwrap());
    world.tick(0).silent();
    assert_eq!(world.outcomes(), ["succeeded"]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_url_of_the_wrong_kind_is_explained() {
    let (cluster, single) = (RedisCluster::start(Server::Debian, "requirepass ''"), Redis::start(""));
    let world = World::with_job("touch ran", &["on_one_server: true"]);
    let tick = |url: &str| world.sched(&["run", "--redis", url]).exits(1);
    tick(&cluster.nodes[(cluster.place_of("shop").0 + 1) % 3].url())
        .complains("needs a redis+cluster:// URL");
    tick(&single.url().replace("redis:", "redis+cluster:")).complains("cluster support disabled");
    tick(&format!("{}/2", cluster.url())).complains("only database 0");
    tick(&cluster.url().replace("://", "://nobody:hunter2@")).complains("wrong user").hides("hunter2");
    for password in ["hun/ter2", "hun?ter2", "hun#ter2"] {
        tick(&cluster.url().replace("://", &format!("://:{password}@"))).complains("%-escapes").hides("hun");
    }
    assert!(!world.has("ran"));
}
