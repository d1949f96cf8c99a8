//! Each generator's last good answer and, while ticks find it failing, its latest reply.

use std::fs::File;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Result, State, file_name, is_own, remove};
use crate::model::generator::{Answer, Generator, Reply};

impl State {
    pub fn kept_answer(&self, generator: &Generator, environment: &str) -> Option<Answer> {
        self.read_own(self.generator_file("answer", generator, environment))
    }

    pub fn keep_answer(&self, generator: &Generator, environment: &str, answer: &Answer) -> Result<()> {
        self.write_own(self.generator_file("answer", generator, environment), answer)
    }

    pub fn failed_reply(&self, generator: &Generator, environment: &str) -> Option<Reply> {
        self.read_own(self.generator_file("failure", generator, environment))
    }

    /// `None` once it has recovered.
    pub fn note_failed_reply(
        &self,
        generator: &Generator,
        environment: &str,
        reply: Option<&Reply>,
    ) -> Result<()> {
        let path = self.generator_file("failure", generator, environment);
        match reply {
            Some(reply) => self.write_own(path, reply),
            None => remove(&path).map(drop),
        }
    }

    fn generator_file(&self, purpose: &str, generator: &Generator, environment: &str) -> PathBuf {
        let name = file_name(&format!("{} {environment}", generator.key));
        self.app_file(&generator.job.id.app, &format!("{purpose}-{name}"))
    }

    /// Whoever wrote it could have put any command in it.
    fn read_own<T: DeserializeOwned>(&self, path: PathBuf) -> Option<T> {
        let file = File::open(path).ok()?;
        file.metadata().ok().filter(is_own)?;
        serde_json::from_str(&std::io::read_to_string(file).ok()?).ok()
    }

    /// Root's events are not for the folder's owner to read.
    fn write_own(&self, path: PathBuf, value: &impl Serialize) -> Result<()> {
        if self.folder.host_account().is_some() {
            return Ok(());
        }
        self.prepare()?;
        self.folder.replace_file(&path, &serde_json::to_vec(value).unwrap_or_default())
    }
}
