//! The schedule file's JSON Schema, from the same keys as the loader.

use serde_json::{Map, Value, json};

use crate::model::alerting::Format;
use crate::model::key::{
    CalendarKey, EventsFromKey, Key, LaravelKey, LaravelTaskKey, TopKey, Warning, WebhookKey, camel_case,
};
use crate::model::name::Name;
use crate::model::pool::MOST_PLACES;
use crate::model::sharing::Route;
use crate::timing::OnHoliday;

pub fn schema() -> Value {
    let top_level =
        properties(TopKey::ALL.iter().map(|key| (key.name(), key.meaning(), top_level_shape(*key))));
    let mut settings = properties(Key::ALL.iter().map(|key| (key.name(), key.meaning(), shape(*key))));
    settings.insert("<<".to_owned(), json!({ "description": "Merges the keys of an anchor" }));
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "sched schedule",
        "type": ["object", "null"],
        "properties": top_level,
        "patternProperties": { "^x-": {} },
        "additionalProperties": false,
        "definitions": { "settings": { "type": ["object", "null"], "properties": settings, "additionalProperties": false } },
    })
}

/// Each key in both its spellings. Any of them may be null.
fn properties<'a>(keys: impl Iterator<Item = (&'a str, &'a str, (Value, Value))>) -> Map<String, Value> {
    let mut properties = Map::new();
    for (name, meaning, (shape, example)) in keys {
        let property =
            json!({ "description": meaning, "anyOf": [shape, { "type": "null" }], "examples": [example] });
        properties.insert(camel_case(name).collect(), property.clone());
        properties.insert(name.to_owned(), property);
    }
    properties
}

/// The key's schema, and an example.
fn top_level_shape(key: TopKey) -> (Value, Value) {
    let settings = json!({ "$ref": "#/definitions/settings" });
    match key {
        TopKey::App => (name(), json!("shop")),
        TopKey::Defaults => (
            json!({ "allOf": [settings, { "not": { "type": "object", "required": ["name"] } }] }),
            json!({ "timezone": "UTC" }),
        ),
        TopKey::Events => {
            let chain = json!({ "type": "string", "pattern": r"\bname\s*\(" });
            let in_chain = json!({ "required": ["frequency"], "properties": { "frequency": chain } });
            let named = json!({ "anyOf": [{ "required": ["name"] }, { "required": ["<<"] }, in_chain] });
            (one_or_many(json!({ "allOf": [settings, named] })), json!([]))
        }
        TopKey::EventsFrom => (json!({ "anyOf": [text(), events_from()] }), json!("echo []")),
        TopKey::Laravel => (json!({ "anyOf": [{ "type": "string" }, laravel()] }), json!(".")),
        TopKey::Overrides => (
            json!({ "type": "object", "additionalProperties": settings }),
            json!({ "reports:*": { "retries": 2 } }),
        ),
        TopKey::Calendars => (
            json!({ "type": "object", "additionalProperties": calendar() }),
            json!({ "office": { "dates": ["12-31"] } }),
        ),
        TopKey::Pools => {
            let limit = json!({ "type": "integer", "minimum": 1, "maximum": MOST_PLACES });
            (json!({ "type": "object", "additionalProperties": limit }), json!({ "db": 4 }))
        }
        TopKey::KeepDays | TopKey::KeepRuns => (count(), json!(30)),
        TopKey::KeepOutput => (json!({ "anyOf": [size(), { "enum": [0, "0"] }] }), json!("500M")),
    }
}

fn shape(key: Key) -> (Value, Value) {
    let texts = one_or_many(text());
    match key {
        Key::Name | Key::Mutex => (name(), json!("backup")),
        Key::Pool => (name(), json!("db")),
        Key::Calendar => (name(), json!("office")),
        Key::OnHoliday => (json!({ "enum": OnHoliday::NAMED.map(|(name, _)| name) }), json!("next")),
        Key::RenamedFrom => (name(), json!("nightly-backup")),
        Key::ThenRun | Key::Needs => (one_or_many(name()), json!(["report"])),
        Key::Labels => (one_or_many(name()), json!(["gpu"])),
        Key::Description | Key::Stdin => (text(), json!("Some text")),
        Key::Command => (text(), json!("echo hello")),
        Key::LaravelTask => {
            (laravel_task(), json!({ "path": "/srv/shop", "id": "job.5e1f03ab-9c41d2e7-only" }))
        }
        Key::ForEach => (
            json!({ "type": "object", "additionalProperties": texts, "minProperties": 1 }),
            json!({ "TENANT": ["north", "south"] }),
        ),
        Key::Cron => (one_or_many(json!({ "type": "string" })), json!("30 2 * * *")),
        Key::Once | Key::StartsAt | Key::EndsAt => (json!({ "type": "string" }), json!("2027-03-14 02:30")),
        Key::Frequency => (one_or_many(json!({ "type": "string" })), json!("weekdays()->dailyAt('13:00')")),
        Key::Timezone => (json!({ "type": "string" }), json!("Europe/Berlin")),
        Key::SendOutputTo | Key::AppendOutputTo => (text(), json!("logs/backup.log")),
        Key::Cwd => (text(), json!("/")),
        Key::User => (text(), json!("root")),
        Key::Route => (json!({ "enum": Route::NAMED.map(|(name, _)| name) }), json!("round_robin")),
        Key::Enabled
        | Key::RunInBackground
        | Key::EvenWhenPaused
        | Key::OnOneServer
        | Key::RetryInterrupted => (flag(), json!(true)),
        Key::Timeout
        | Key::KillAfter
        | Key::RetryDelay
        | Key::Jitter
        | Key::WarnAfter
        | Key::NeedsTimeout
        | Key::RemindEvery
        | Key::ExpectSuccessWithin => (duration(), json!("1h30m")),
        Key::WithoutOverlapping => {
            (json!({ "anyOf": [flag(), duration(), { "type": "integer", "minimum": 1 }] }), json!(true))
        }
        Key::CatchUp => (json!({ "anyOf": [flag(), duration()] }), json!("12h")),
        Key::CatchUpAll => (flag(), json!(false)),
        Key::MemoryLimit => (size(), json!("512M")),
        Key::Nice => (json!({ "type": "integer", "minimum": -20, "maximum": 19 }), json!(10)),
        Key::AlertAfter | Key::RecoverAfter => (json!({ "type": "integer", "minimum": 1 }), json!(3)),
        Key::Retries => (count(), json!(2)),
        Key::SuccessCodes => {
            (one_or_many(json!({ "type": "integer", "minimum": 0, "maximum": 255 })), json!([0, 24]))
        }
        Key::OnOverlap => (json!({ "enum": ["skip", "wait", "replace"] }), json!("wait")),
        Key::IgnoreWarnings => {
            (one_or_many(json!({ "enum": Warning::names().collect::<Vec<_>>() })), json!(["pipeline"]))
        }
        Key::Args => (
            one_or_many(json!({ "anyOf": [text(), { "type": ["object", "null"] }] })),
            json!({ "--queue": "mail" }),
        ),
        Key::Env => (
            json!({ "type": "object", "additionalProperties": { "anyOf": [text(), { "type": "null" }] } }),
            json!({ "APP_ENV": "production" }),
        ),
        Key::Params => (
            json!({ "type": "object", "additionalProperties": { "anyOf": [one_or_many(text()), { "type": "null" }] } }),
            json!({ "region": ["eu", "us"], "note": "" }),
        ),
        Key::Between | Key::UnlessBetween => (
            json!({ "type": "array", "items": text(), "minItems": 2, "maxItems": 2 }),
            json!(["22:00", "03:00"]),
        ),
        Key::Days => (texts, json!(["mon", "fri"])),
        Key::Environments => (texts, json!(["production"])),
        Key::Shell => (texts, json!("bash -o pipefail")),
        Key::EnvFile => (texts, json!(".env")),
        Key::Secrets => (texts, json!(["DB_PASSWORD"])),
        Key::FailOnOutput => (text(), json!("^ERROR")),
        Key::When | Key::Skip | Key::Before | Key::After | Key::OnSuccess | Key::OnFailure | Key::OnAlert => {
            (texts, json!("test -e ready"))
        }
        Key::EmailOutputTo | Key::EmailOutputOnFailure | Key::AlertEmail => (texts, json!("ops@example.com")),
        Key::PingBefore | Key::ThenPing | Key::PingOnSuccess | Key::PingOnFailure | Key::Healthcheck => {
            (one_or_many(url()), json!("https://example.com/${TOKEN}"))
        }
        Key::AlertWebhook => (
            one_or_many(json!({ "anyOf": [url(), webhook()] })),
            json!({ "url": "${HOOK}", "format": "teams" }),
        ),
    }
}

fn webhook() -> Value {
    let shape = |key| match key {
        WebhookKey::Url => (url(), json!("${HOOK}")),
        WebhookKey::Headers => (
            json!({ "type": "object", "additionalProperties": text() }),
            json!({ "Authorization": "Bearer ${TOKEN}" }),
        ),
        WebhookKey::Format => (json!({ "enum": Format::NAMED.map(|(name, _)| name) }), json!("ntfy")),
        WebhookKey::Body => {
            (json!({ "type": ["object", "array", "string"] }), json!({ "message": "{text}" }))
        }
    };
    map_of(WebhookKey::ALL.iter().map(|key| (key.name(), key.meaning(), shape(*key))))
}

fn calendar() -> Value {
    let shape = |key| match key {
        CalendarKey::File => (one_or_many(text()), json!("holidays.ics")),
        CalendarKey::Dates => (one_or_many(text()), json!(["2027-12-24", "12-31"])),
        CalendarKey::Weekend => (one_or_many(text()), json!(["fri", "sat"])),
    };
    map_of(CalendarKey::ALL.iter().map(|key| (key.name(), key.meaning(), shape(*key))))
}

fn events_from() -> Value {
    let shape = |key| match key {
        EventsFromKey::Command => (text(), json!("./list-events")),
        EventsFromKey::Refresh => (duration(), json!("10m")),
        EventsFromKey::Watch => (one_or_many(text()), json!(["tenants.csv"])),
    };
    map_of(EventsFromKey::ALL.iter().map(|key| (key.name(), key.meaning(), shape(*key))))
}

fn laravel() -> Value {
    let shape = |key| match key {
        LaravelKey::Path => (text(), json!("/srv/shop")),
        LaravelKey::Php => (one_or_many(text()), json!("php8.3")),
        LaravelKey::Refresh => (duration(), json!("1h")),
    };
    map_of(LaravelKey::ALL.iter().map(|key| (key.name(), key.meaning(), shape(*key))))
}

fn laravel_task() -> Value {
    let shape = |key| match key {
        LaravelTaskKey::Path => (text(), json!("/srv/shop")),
        LaravelTaskKey::Php => (one_or_many(text()), json!("php8.3")),
        LaravelTaskKey::Id => (text(), json!("job.5e1f03ab-9c41d2e7-only")),
    };
    map_of(LaravelTaskKey::ALL.iter().map(|key| (key.name(), key.meaning(), shape(*key))))
}

/// A value that is a small map of its own.
fn map_of<'a>(keys: impl Iterator<Item = (&'a str, &'a str, (Value, Value))>) -> Value {
    let mut keys = properties(keys);
    keys.insert("<<".to_owned(), json!({}));
    json!({ "type": "object", "properties": keys, "additionalProperties": false })
}

fn url() -> Value {
    json!({ "type": "string", "pattern": "^\\s*(https?://|\\$\\{)" })
}

/// The loader takes any scalar as the text that it is spelled with.
fn text() -> Value {
    json!({ "type": ["string", "number", "boolean"] })
}

fn name() -> Value {
    json!({ "type": ["string", "number"], "minLength": 1, "maxLength": Name::MAX_LENGTH, "pattern": "^[^/]*$" })
}

fn flag() -> Value {
    json!({ "enum": [true, false, "true", "false", "yes", "no", "on", "off"] })
}

fn duration() -> Value {
    json!({ "anyOf": [{ "type": "string", "pattern": "^\\s*([0-9.]+\\s*[a-z]+\\s*)+$" }, { "const": 0 }] })
}

fn size() -> Value {
    json!({ "type": "string", "pattern": "^\\s*[0-9._]+\\s*([KMGTkmgt][iI]?[bB]?|[bB])\\s*$" })
}

fn count() -> Value {
    json!({ "type": "integer", "minimum": 0 })
}

fn one_or_many(item: Value) -> Value {
    json!({ "anyOf": [{ "type": "array", "items": item }, item] })
}
