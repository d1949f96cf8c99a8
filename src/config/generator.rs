//! The values of `events_from`, `laravel` and `laravel_task`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::event_builder::EventBuilder;
use super::node::{Node, Value, ValueError};
use super::values;
use crate::model::generator::{Generator, GeneratorKind};
use crate::model::job::{ExecOptions, Job};
use crate::model::key::{EventsFromKey, LaravelKey, LaravelTaskKey, TopKey};
use crate::model::laravel::{LaravelApp, LaravelTask};
use crate::text::{listed, quoted, suggest};

/// For an answer that watched files keep up to date.
const DEFAULT_REFRESH: Duration = Duration::from_secs(3600);

/// A generator, and where its file has it.
#[derive(Clone)]
pub struct DeclaredGenerator {
    pub generator: Generator,
    pub key: TopKey,
    pub line: u32,
}

pub fn read(key: TopKey, node: &Node, file: &Path, defaults: &EventBuilder) -> Result<Generator, ValueError> {
    let job = defaults.clone().into_unfinished_job();
    // A `cwd` in `defaults` is the events'.
    let exec = ExecOptions { cwd: None, ..ExecOptions::clone(&job.exec) };
    let (kind, refresh) = if key == TopKey::Laravel { laravel(node, &exec)? } else { command(node, &exec)? };
    let key = match kind {
        // Its tasks keep their names when a file takes over from `--laravel`.
        GeneratorKind::Laravel(_) => key.name().to_owned(),
        GeneratorKind::Command { .. } => file.file_name().unwrap_or_default().to_string_lossy().into_owned(),
    };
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

fn laravel(node: &Node, exec: &ExecOptions) -> Result<(GeneratorKind, Option<Duration>), ValueError> {
    let (mut app, mut refresh) = (LaravelApp::at(exec.base.to_path_buf()), DEFAULT_REFRESH);
    let mut set = |key, value: &Node| {
        match key {
            LaravelKey::Path => app.folder = folder(value, exec)?,
            LaravelKey::Php => app.php = php(value)?,
            LaravelKey::Refresh => refresh = value.positive_duration()?,
        }
        Ok(())
    };
    match node.value {
        Value::Map(_) => node.read_keys(one_of(LaravelKey::parse, LaravelKey::names), set)?,
        _ => set(LaravelKey::Path, node)?,
    }
    Ok((GeneratorKind::Laravel(app), Some(refresh)))
}

pub fn laravel_task(node: &Node, exec: &ExecOptions) -> Result<LaravelTask, ValueError> {
    let (mut app, mut id) = (LaravelApp::at(exec.base.to_path_buf()), None);
    node.read_keys(one_of(LaravelTaskKey::parse, LaravelTaskKey::names), |key, value| {
        match key {
            LaravelTaskKey::Path => app.folder = folder(value, exec)?,
            LaravelTaskKey::Php => app.php = php(value)?,
            LaravelTaskKey::Id => id = Some(value.filled_text()?.trim().to_owned()),
        }
        Ok(())
    })?;
    let id = id.ok_or_else(|| "it has no `id`; `sched import laravel DIR` gives each task's".to_owned())?;
    Ok(LaravelTask {
        app,
        summary: format!("the Laravel task {id}"),
        id,
        listed: Arc::default(),
        family: None,
        may_vanish: false,
    })
}

fn folder(node: &Node, exec: &ExecOptions) -> Result<std::path::PathBuf, String> {
    if node.is_literal && node.flag().is_ok() {
        return Err("give the application's folder, such as `.`".to_owned());
    }
    Ok(exec.resolve(node.filled_text()?, exec.home().as_deref()).components().collect())
}

fn php(node: &Node) -> Result<Vec<String>, String> {
    Some(values::words(node)?).filter(|words| !words.is_empty()).ok_or_else(|| "it is empty".to_owned())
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
