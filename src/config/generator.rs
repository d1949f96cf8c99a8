//! The value of `events_from`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::event_builder::EventBuilder;
use super::node::{Node, Value, ValueError};
use crate::model::generator::{Generator, GeneratorKind};
use crate::model::job::{ExecOptions, Job};
use crate::model::key::{EventsFromKey, TopKey};
use crate::text::{listed, quoted, suggest};

/// For an answer that watched files keep up to date.
const DEFAULT_REFRESH: Duration = Duration::from_secs(3600);

/// A generator, and where its file has it.
#[derive(Clone)]
pub struct Declared {
    pub generator: Generator,
    pub key: TopKey,
    pub line: u32,
}

pub fn read(node: &Node, file: &Path, defaults: &EventBuilder) -> Result<Generator, ValueError> {
    let job = defaults.clone().into_unfinished_job();
    // A `cwd` in `defaults` is the events'.
    let exec = ExecOptions { cwd: None, ..ExecOptions::clone(&job.exec) };
    let (kind, refresh) = command(node, &exec)?;
    let key = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Generator { key, kind, refresh, job: Arc::new(Job::new(job.id, exec.into())) })
}

fn command(node: &Node, exec: &ExecOptions) -> Result<(GeneratorKind, Option<Duration>), ValueError> {
    let (mut script, mut refresh, mut watch) = (None, None, Vec::new());
    match node.value {
        Value::Map(_) => {
            node.read_keys(one_of(EventsFromKey::parse, EventsFromKey::names), |key, value| {
                match key {
                    EventsFromKey::Command => script = Some(value.filled_text()?.to_owned()),
                    EventsFromKey::Refresh => refresh = Some(value.positive_duration()?),
                    EventsFromKey::Watch => {
                        watch = value.each(|path| Ok(exec.resolve(path, exec.home().as_deref())))?
                    }
                }
                Ok(())
            })?
        }
        _ => script = Some(node.filled_text()?.to_owned()),
    }
    let script = script.ok_or_else(|| "it has no `command`".to_owned())?;
    let refresh = refresh.or((!watch.is_empty()).then_some(DEFAULT_REFRESH));
    Ok((GeneratorKind::Command { script, watch }, refresh))
}

fn one_of<K, N: Iterator<Item = &'static str>>(
    parse: fn(&str) -> Option<K>,
    names: fn() -> N,
) -> impl Fn(&str) -> Result<K, String> {
    move |written| {
        parse(written).ok_or_else(|| {
            let all = listed(&names().map(String::from).collect::<Vec<_>>());
            format!("unknown key {}; it takes {all}{}", quoted(written), suggest(written, names()))
        })
    }
}
