//! The methods of a pasted Laravel chain that stand for keys, such as `withoutOverlapping()`.

use super::node::{Node, Value, ValueError};
use super::timing_keys;
use crate::model::key::Key;
use crate::text::quoted;
use crate::timing::{self, Call, Draft, Items, USE_LARAVEL};

/// How a method's arguments give its key's value. Each has PHP's name for its first parameter.
#[derive(Clone, Copy)]
enum Shape {
    Flag,
    Text(&'static str),
    /// The method may be repeated, and each call adds to the list.
    List(&'static str),
    /// `$value, $url`
    ConditionalPing,
    /// With what comes before the command's text.
    Command(&'static str),
    Lock,
    Output,
    Test,
    EmptyList,
    /// It takes only a closure.
    Hook,
}

#[rustfmt::skip]
const METHODS: &[(&str, Key, Shape)] = &[
    ("command",                 Key::Command,              Shape::Command("php artisan ")),
    ("exec",                    Key::Command,              Shape::Command("")),
    ("name",                    Key::Name,                 Shape::Text("description")),
    ("description",             Key::Description,          Shape::Text("description")),
    ("user",                    Key::User,                 Shape::Text("user")),
    ("environments",            Key::Environments,         Shape::List("environments")),
    ("withoutOverlapping",      Key::WithoutOverlapping,   Shape::Lock),
    ("createMutexNameUsing",    Key::Mutex,                Shape::Text("mutexName")),
    ("onOneServer",             Key::OnOneServer,          Shape::Flag),
    ("runInBackground",         Key::RunInBackground,      Shape::Flag),
    ("evenWhenPaused",          Key::EvenWhenPaused,       Shape::Flag),
    ("evenInMaintenanceMode",   Key::Skip,                 Shape::EmptyList),
    ("when",                    Key::When,                 Shape::Test),
    ("skip",                    Key::Skip,                 Shape::Test),
    ("sendOutputTo",            Key::SendOutputTo,         Shape::Output),
    ("appendOutputTo",          Key::AppendOutputTo,       Shape::Text("location")),
    ("emailOutputTo",           Key::EmailOutputTo,        Shape::List("addresses")),
    ("emailWrittenOutputTo",    Key::EmailOutputTo,        Shape::List("addresses")),
    ("emailOutputOnFailure",    Key::EmailOutputOnFailure, Shape::List("addresses")),
    ("pingBefore",              Key::PingBefore,           Shape::List("url")),
    ("thenPing",                Key::ThenPing,             Shape::List("url")),
    ("pingOnSuccess",           Key::PingOnSuccess,        Shape::List("url")),
    ("pingOnFailure",           Key::PingOnFailure,        Shape::List("url")),
    ("pingBeforeIf",            Key::PingBefore,           Shape::ConditionalPing),
    ("thenPingIf",              Key::ThenPing,             Shape::ConditionalPing),
    ("pingOnSuccessIf",         Key::PingOnSuccess,        Shape::ConditionalPing),
    ("pingOnFailureIf",         Key::PingOnFailure,        Shape::ConditionalPing),
    ("before",                  Key::Before,               Shape::Hook),
    ("after",                   Key::After,                Shape::Hook),
    ("then",                    Key::After,                Shape::Hook),
    ("thenWithOutput",          Key::After,                Shape::Hook),
    ("onSuccess",               Key::OnSuccess,            Shape::Hook),
    ("onSuccessWithOutput",     Key::OnSuccess,            Shape::Hook),
    ("onFailure",               Key::OnFailure,            Shape::Hook),
    ("onFailureWithOutput",     Key::OnFailure,            Shape::Hook),
    ("call",                    Key::Command,              Shape::Hook),
    ("job",                     Key::Command,              Shape::Hook),
];

/// The most that one key collects from repeated calls.
const MOST_CALLS: usize = 200;

/// The keys that a chain sets.
#[derive(Default)]
pub struct ChainKeys(Vec<ChainKey>);

pub struct ChainKey {
    pub method: &'static str,
    pub key: Key,
    pub value: Node<'static>,
}

impl IntoIterator for ChainKeys {
    type Item = ChainKey;
    type IntoIter = std::vec::IntoIter<ChainKey>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// The timing in a `frequency`, and its keys.
pub fn read(node: &Node) -> Result<(Option<Draft>, ChainKeys), ValueError> {
    let mut keys = ChainKeys::default();
    let draft = timing_keys::drafts(node, |text| {
        let draft = Draft::chain(text, &mut |call| keys.add(call))?;
        match keys.0.first().filter(|_| node.items().len() > 1) {
            Some(ChainKey { method, key, .. }) => Err(format!(
                "`{method}` would hold for every timing of the list; give the event the key `{}` instead",
                key.name()
            )),
            None => Ok(draft),
        }
    })?;
    Ok((draft, keys))
}

/// A cron expression or a chain, for its timing alone.
pub fn timing_of(text: &str) -> Result<Draft, String> {
    Draft::parse(text).or_else(|error| match text.contains("->") {
        true => Draft::chain(text, &mut |call| ChainKeys::default().add(call)),
        false => Err(error),
    })
}

impl ChainKeys {
    fn add(&mut self, mut call: Call) -> Result<(), String> {
        // Output is always kept.
        if call.is("storeOutput") {
            return call.finish();
        }
        let Some(&(method, mut key, shape)) = METHODS.iter().find(|(name, ..)| call.is(name)) else {
            let unknown = timing::unknown_method(call.method, METHODS.iter().map(|(name, ..)| *name));
            let stop = if unknown.ends_with('?') { "" } else { "." };
            return Err(format!("{unknown}{stop} If it is a macro: {USE_LARAVEL}"));
        };
        let needs_php = || {
            format!(
                "`{method}` needs PHP here; {USE_LARAVEL}. Otherwise give the event the key `{}`",
                key.name()
            )
        };
        let flag = |items: Items| match text(&items).to_ascii_lowercase().as_str() {
            "true" => Ok(true),
            "false" => Ok(false),
            _ => Err(needs_php()),
        };
        let value = match shape {
            _ if call.needs_php || call.has_constant() => return Err(needs_php()),
            Shape::Hook => return Err(needs_php()),
            Shape::Flag => Node::of_text("true"),
            Shape::EmptyList => list(&[]),
            Shape::Text(parameter) => Node::of_text(text(&call.require(parameter)?)),
            Shape::List("addresses") => {
                let addresses = call.require("addresses")?;
                // Mail goes out only if there is output, as Laravel's does by default.
                call.take("onlyIfOutputExists");
                list(&addresses)
            }
            Shape::List(parameter) => list(&call.require_all(parameter)?),
            Shape::ConditionalPing => {
                let (is_wanted, url) = (flag(call.require("value")?)?, call.require("url")?);
                if !is_wanted {
                    return call.finish();
                }
                list(&url)
            }
            Shape::Test => Node::of_list(vec![Node::of_text(flag(call.require("callback")?)?.to_string())]),
            Shape::Lock => {
                let minutes = call.take("expiresAt").map(|minutes| text(&minutes));
                // Here a lock always ends with its job.
                call.take("releaseOnTerminationSignals");
                Node::of_text(minutes.unwrap_or_else(|| "true".to_owned()))
            }
            Shape::Output => {
                let location = Node::of_text(text(&call.require("location")?));
                if call.take("append").map(flag).transpose()? == Some(true) {
                    key = Key::AppendOutputTo;
                }
                location
            }
            Shape::Command(start) => {
                let command = Node::of_text(format!("{start}{}", text(&call.require("command")?)));
                if let Some(parameters) = call.take("parameters").filter(|items| !items.is_empty()) {
                    self.set(ChainKey { method, key: Key::Args, value: list(&parameters) })?;
                }
                command
            }
        };
        call.finish()?;
        self.set(ChainKey { method, key, value })
    }

    fn set(&mut self, new: ChainKey) -> Result<(), String> {
        let sets_the_same = |old: &&mut ChainKey| old.key == new.key || old.key.is_alternative_to(new.key);
        match (self.0.iter_mut().find(sets_the_same), &new.value.value) {
            (None, _) => self.0.push(new),
            (Some(old), Value::List(more)) if new.key != Key::Args => {
                if old.value.items().len() + more.len() > MOST_CALLS {
                    return Err(format!(
                        "its calls give `{}` more than {MOST_CALLS} values, which is the limit",
                        new.key.name()
                    ));
                }
                old.value = Node::of_list([old.value.items(), more].concat());
            }
            (Some(old), _) if old.agrees_with(new.key, &new.value) => {}
            (Some(old), _) => {
                return Err(format!(
                    "`{}` and `{}` both set {}; keep one",
                    old.method,
                    new.method,
                    quoted(new.key.name())
                ));
            }
        }
        Ok(())
    }
}

impl ChainKey {
    pub fn agrees_with(&self, key: Key, value: &Node) -> bool {
        let hashes = |node: &Node| node.items().iter().map(Node::content_hash).collect::<Vec<_>>();
        let is_same_flag = self.value.flag().is_ok() && self.value.flag() == value.flag();
        self.key == key && (is_same_flag || hashes(&self.value) == hashes(value))
    }
}

fn text(items: &Items) -> String {
    items.iter().map(|item| &*item.value).collect::<Vec<_>>().join(",")
}

/// An item with a key is a map of its own, as `args` takes it.
fn list(items: &[timing::Item]) -> Node<'static> {
    let node = |item: &timing::Item| {
        // As PHP turns them into text.
        let value = Node::of_text(match item.value.to_ascii_lowercase().as_str() {
            "true" if !item.is_quoted => "1",
            "false" | "null" if !item.is_quoted => "",
            _ => &item.value,
        });
        item.key.as_deref().map_or_else(|| value.clone(), |key| Node::of_map([(key, value.clone())]))
    };
    Node::of_list(items.iter().map(node).collect())
}
