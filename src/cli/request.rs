//! The flags with which `test`, `trigger` and `backfill` say what to run.

use super::exit::CommandError;
use crate::model::job::Job;
use crate::model::params::Params;

#[derive(clap::Args)]
pub struct ParamFlags {
    /// A value for one of the event's `params`; repeatable
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub params: Vec<(String, String)>,
}

impl ParamFlags {
    pub fn resolve(&self, job: &Job) -> Result<Params, CommandError> {
        let given = self.params.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        Params::resolve(&job.params, given).map_err(CommandError::Usage)
    }
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it like region=eu")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}
