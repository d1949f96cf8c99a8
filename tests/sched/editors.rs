//! The schema, the man page and completions.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::manual;
use crate::world::World;

fn schema() -> Value {
    World::empty().sched(&["schema"]).ok().json()
}

pub fn event_keys(schema: &Value) -> Map<String, Value> {
    let mut keys = schema["definitions"]["settings"]["properties"].as_object().unwrap().clone();
    keys.remove("<<");
    keys
}

/// A schedule for each key, with the schema's own example.
fn examples() -> Vec<Value> {
    let schema = schema();
    let of_events = event_keys(&schema).into_iter().map(|(key, property)| {
        let mut event = json!({"name": "job", "command": "true"});
        if key.starts_with("laravel") {
            event["command"] = Value::Null;
        } else if key == "labels" {
            event["route"] = json!("first");
        }
        event[if key == "frequency" || key == "once" { &key } else { "cron" }] = json!("@daily");
        event[&key] = property["examples"][0].clone();
        json!({"app": "shop", "calendars": {"office": {}}, "pools": {"db": 1}, "defaults": {"timezone": "UTC", "calendar": "office"}, "events": [event, {"name": "report", "command": "true", "frequency": "never"}]})
    });
    let of_top = schema["properties"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, property)| json!({ key: property["examples"][0] }));
    of_events.chain(of_top).collect()
}

#[test]
fn the_schema_the_loader_and_the_docs_know_the_same_keys() {
    let schema = schema();
    let keys = event_keys(&schema);
    let in_schema = keys.keys().chain(schema["properties"].as_object().unwrap().keys());
    let in_schema: BTreeSet<&str> =
        in_schema.map(String::as_str).filter(|key| !key.contains(char::is_uppercase)).collect();
    let page = include_str!("../../docs/reference/schedule.md");
    let tables = &page[page.find("## Top-level keys").unwrap()..page.find("## Writing values").unwrap()];
    let first_cells = tables.lines().filter_map(|line| line.strip_prefix("| `")?.split(" |").next());
    let in_docs: BTreeSet<&str> =
        first_cells.flat_map(|cell| cell.split(", ")).map(|key| key.trim_matches('`')).collect();
    assert_eq!(in_schema, in_docs);

    let world = World::empty();
    for example in examples().into_iter().filter(|example| example["laravel"].is_null()) {
        world.write("schedules/a.yaml", example.to_string());
        world.sched(&["check"]).ok();
    }
}

#[test]
#[ignore = "needs python3-jsonschema and python3-yaml"]
fn a_real_validator_takes_what_the_loader_takes() {
    let world = World::empty();
    let good: Vec<String> = examples().iter().map(Value::to_string).chain(manual::schedules()).collect();
    let bad = [
        "evnts: []",
        "events: [{command: x}]",
        "defaults: {name: x}",
        "defaults: {timout: 1s}",
        "defaults: {timeout: 90}",
        "defaults: {on_overlap: x}",
    ];
    world.write("cases.json", json!([schema(), good, bad]).to_string());
    world.write(
        "validate.py",
        "import json, jsonschema, yaml
# Editors follow YAML 1.2, in which a date is text.
yaml.SafeLoader.add_constructor('tag:yaml.org,2002:timestamp', yaml.SafeLoader.construct_yaml_str)
schema, good, bad = json.load(open('cases.json'))
jsonschema.Draft7Validator.check_schema(schema)
validator = jsonschema.Draft7Validator(schema)
for text in good: validator.validate(yaml.safe_load(text))
for text in bad: assert not validator.is_valid(yaml.safe_load(text)), text",
    );
    world.shell("/usr/bin/python3 validate.py").silent();
}

#[test]
#[ignore = "needs zsh, fish and groff"]
fn the_shells_and_groff_read_what_is_generated_for_them() {
    let world = World::empty();
    let bash = r#"source <($SCHED completions bash); COMP_WORDS=(sched run --dr); COMP_CWORD=2; _sched sched --dr run; echo $COMPREPLY"#;
    assert_eq!(world.shell(&format!("bash -c '{bash}'")).out, "--dry-run\n");
    world.shell("fish -c '$SCHED completions fish | source; complete -C \"sched hist\"'").says("history");
    let zsh = "autoload compinit; compinit -u -D; source <($SCHED completions zsh); echo $_comps[sched]; whence -w sched";
    world.shell(&format!("zsh -fc '{zsh}'")).says("_sched").hides("builtin");
    let page = world
        .shell("$SCHED man | groff -man -Tascii -ww -P-cbou")
        .ok()
        .says("sched finish")
        .says("--keep-going")
        .says("without_overlapping");
    assert_eq!(page.err, "");
}
