//! The metrics, and the manual's alert rules.

use chrono::{DateTime, DurationRound, TimeDelta, Utc};

use super::Server;
use crate::fleet::Fleet;
use crate::world::{World, event, schedule_file};

#[test]
#[ignore = "needs promtool"]
fn the_metrics_are_valid_and_counters_outlast_pruning() {
    let events = event("job 1", "test -e go", &[]) + &event("idle", "true", &["frequency: never"]);
    let world = World::new(&format!("app: shop\nkeep_runs: 1\nevents:\n{events}"));
    (0..4).for_each(|number| drop(world.tick(number).exits(1)));
    world.go();
    (4..7).for_each(|number| world.tick(number).silent());
    assert_eq!(world.history().len(), 2);
    let metrics = Server::start(&world).ask("GET /metrics").is(200);
    world.write("metrics", &metrics.body);
    world.shell("promtool check metrics < metrics").silent();
    let labels = "app=\"shop\",event=\"job 1\"";
    metrics
        .has(&format!("sched_runs_total{{{labels},outcome=\"failed\"}} 4\n"))
        .has(&format!("sched_runs_total{{{labels},outcome=\"succeeded\"}} 3\n"))
        .has(&format!("sched_run_duration_seconds_count{{{labels}}} 7\n"))
        .has(&format!("sched_run_cpu_seconds_total{{{labels}}} "))
        .has(&format!("sched_last_run_cpu_seconds{{{labels}}} "))
        .has(&format!(
            "sched_last_run_peak_memory_bytes{{{labels}}} {}\n",
            world.history()[1]["peak_memory_bytes"]
        ))
        .has(&format!("sched_last_success_timestamp_seconds{{{labels}}} 1"))
        .has(&format!("sched_next_run_timestamp_seconds{{{labels}}} 1"))
        .has("sched_last_tick_timestamp_seconds{app=\"shop\"} 1");
}

#[test]
#[ignore = "needs redis-server"]
fn the_metrics_do_not_call_a_full_redis_up() {
    let fleet = Fleet::new(&[event("job", "true", &["on_one_server: true"])]);
    fleet.tick(0).silent();
    let server = Server::start(&fleet);
    assert!(server.ask("GET /metrics").body.contains("\nsched_redis_up 1\n"));
    fleet.redis.ask("config set maxmemory 1");
    assert!(server.ask("GET /metrics").body.contains("\nsched_redis_up 0\n"));
}

#[test]
#[ignore = "needs redis-server"]
fn a_renamed_event_keeps_its_last_success() {
    for sharing in ["on_one_server: false", "on_one_server: true"] {
        let fleet = Fleet::new(&[event("old", "true", &[sharing])]);
        fleet.tick(0).silent();
        let end: DateTime<Utc> = fleet.history()[0]["finished_at"].as_str().unwrap().parse().unwrap();
        fleet.schedule(&schedule_file("", &[event("new", "true", &[sharing, "renamed_from: old"])]));
        let seconds = end.timestamp_millis() as f64 / 1000.0;
        let sample =
            format!("sched_last_success_timestamp_seconds{{app=\"shop\",event=\"new\"}} {seconds}\n");
        Server::start(&fleet).ask("GET /metrics").is(200).has(&sample);
    }
}

fn documented_rules() -> String {
    let mut blocks = include_str!("../../../docs/guides/metrics.md").split("```");
    format!("groups:{}", blocks.find_map(|block| block.strip_prefix("yaml\ngroups:")).unwrap())
}

#[test]
#[ignore = "needs promtool"]
fn each_documented_rule_fires_when_it_should_and_not_before() {
    let (world, rules, cases) = (World::empty(), documented_rules(), include_str!("alert-rules.yaml"));
    world.write("rules.yaml", &rules);
    world.write("cases.yaml", cases);
    world.shell("promtool check rules rules.yaml && promtool test rules cases.yaml").ok().says("SUCCESS");
    for name in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(cases.matches(&format!("alertname: {name}")).count() >= 2, "{name} has no cases");
    }
}

#[test]
#[ignore = "needs promtool and redis-server"]
fn gaps_lateness_pools_and_undelivered_alerts_are_counted_here_and_in_redis() {
    for sharing in ["on_one_server: false", "on_one_server: true"] {
        let (fleet, closed) = (Fleet::new(&[]), crate::servers::free_port());
        let hour = Utc::now().duration_trunc(TimeDelta::minutes(1)).unwrap() - TimeDelta::hours(6);
        let hourly = format!("cron: '{} * * * *'", hour.format("%-M"));
        let until = format!("ends_at: {}", (hour + TimeDelta::hours(3)).to_rfc3339());
        let alert = format!("alert_webhook: http://127.0.0.1:{closed}/");
        let pooled = |name| event(name, "$AWAIT_GO", &["frequency: never", "pool: db", sharing]);
        let events = [event("job", "false", &[&hourly, &until, &alert, sharing]), pooled("a"), pooled("b")];
        fleet.schedule(&schedule_file("pools: {db: 1}", &events));
        fleet.tick_at(&hour.to_rfc3339()).exits(1);
        fleet.tick_at(&(hour + TimeDelta::hours(3)).to_rfc3339()).exits(1);
        let server = Server::start(&fleet);
        server.trigger("a");
        server.trigger("b");

        let metrics = server.ask("GET /metrics").is(200);
        fleet.write("metrics", &metrics.body);
        fleet.shell("promtool check metrics < metrics").silent();
        let value = |name: &str| -> f64 {
            let line = metrics.body.lines().find_map(|line| line.strip_prefix(&format!("sched_{name} ")));
            line.unwrap_or_else(|| panic!("no {name} in {}", metrics.body)).parse().unwrap()
        };
        let of_job = |name: &str, more: &str| value(&format!("{name}{{app=\"shop\",event=\"job\"{more}}}"));
        let gaps = ["failed", "missed", "skipped"]
            .map(|result| of_job("gap_slots", &format!(",result=\"{result}\"")));
        assert_eq!(
            (gaps, of_job("unknown_slots", ""), of_job("undelivered_alerts", "")),
            ([2.0, 2.0, 0.0], 0.0, 1.0)
        );
        assert_eq!((of_job("last_run_lateness_seconds", "") / 3600.0).floor(), 3.0);
        assert_eq!(
            ["places", "taken", "waiting"]
                .map(|name| value(&format!("pool_{name}{{app=\"shop\",pool=\"db\"}}"))),
            [1.0; 3]
        );
        assert_eq!(value("waiting{app=\"shop\",event=\"b\"}"), 1.0);
        assert!(value("longest_wait_seconds{app=\"shop\",event=\"b\"}") >= 0.0);

        let rules = documented_rules();
        for name in rules
            .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
            .filter(|word| word.starts_with("sched_"))
        {
            assert!(metrics.body.contains(&format!("# TYPE {name} ")), "{name} is not served");
        }
        fleet.go();
    }
}
