//! The account, folder and variables of a run, as they are at the moment that it starts.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{
    env,
    ffi::{OsStr, OsString},
};

use super::Supervisor;
use super::own_stream::{self, OwnStream};
use crate::config::env_file;
use crate::model::job::{ExecOptions, Job, Output};
use crate::model::params;
use crate::model::record::{Attempt, LastSuccess};
use crate::model::secret::Secret;
use crate::model::sharing::Shard;
use crate::output::{Masker, Tail};
use crate::sys::account::{self, Account};
use crate::sys::exec::ChildOptions;
use crate::sys::process::{Process, ProcessEnd, ProcessOptions};
use crate::sys::program::Program;
use crate::sys::signals::Stop;
use crate::text::rfc3339;

/// What another account inherits. The rest of root's environment may hold root's secrets.
const INHERITED: [&str; 4] = ["PATH", "LANG", "LC_ALL", "TZ"];

const REDIS_URL: &str = "SCHED_REDIS_URL";

/// Never inherited: the dashboard's tokens, and what was set for a job that now calls `sched`.
const OWN: [&str; 10] = [
    "SCHED_TOKEN",
    "SCHED_READ_TOKEN",
    "SCHED_HEALTHY",
    "SCHED_LAST_SUCCESS",
    "SCHED_MUTEX",
    "SCHED_OUTCOME",
    "SCHED_EXIT_CODE",
    "SCHED_LOG",
    "SCHED_SHARD_INDEX",
    "SCHED_SHARD_TOTAL",
];

/// The parameters of a job that now calls `sched` are not inherited either.
fn is_own(name: &OsStr) -> bool {
    OWN.iter().any(|own| name == *own)
        || name.as_encoded_bytes().starts_with(params::VARIABLE_PREFIX.as_bytes())
}

#[derive(Clone)]
pub struct Context {
    pub job: Arc<Job>,
    /// `Ok(None)` is our own. If the wanted one cannot be had, nothing runs.
    account: Result<Option<Account>, String>,
    home: Option<PathBuf>,
    folder: PathBuf,
    state_folder: Option<PathBuf>,
    /// Where its lock or its place is, if not in the state folder.
    redis: Option<Secret>,
    variables: BTreeMap<String, String>,
    /// For its `secrets`. Each stream of output takes a copy.
    pub masker: Masker,
    /// Why the command cannot start. Its `on_failure` hooks still can.
    pub error: Option<String>,
}

impl Context {
    pub fn prepare(supervisor: &Supervisor, job: &Arc<Job>) -> Self {
        Self {
            state_folder: Some(supervisor.state.folder().to_owned()),
            redis: supervisor.backend(job).redis_url().filter(|_| job.excludes_others()).cloned(),
            ..Self::of(job)
        }
    }

    /// Without the state folder and Redis. That is enough to read its variables, and for a generator.
    pub fn of(job: &Arc<Job>) -> Self {
        let exec = &job.exec;
        let account = exec.user.as_deref().map_or(Ok(None), other_account);
        let home = exec.home();
        let mut context = Self {
            job: job.clone(),
            error: account.as_ref().err().cloned(),
            account,
            folder: exec.folder(home.as_deref()),
            home,
            state_folder: None,
            redis: None,
            variables: BTreeMap::new(),
            masker: Masker::default(),
        };
        if job.policy.nice.is_some_and(|nice| nice < 0) && !account::is_root() {
            context.error.get_or_insert_with(|| "only root can run a job with a `nice` below 0".to_owned());
        }
        if let Err(error) = context.as_account(|| fs::metadata(context.folder.join("."))) {
            let folder = std::mem::replace(&mut context.folder, exec.base.to_path_buf());
            context.error.get_or_insert(match error.kind() {
                io::ErrorKind::NotFound => format!("the working folder {} does not exist", folder.display()),
                _ => format!("cannot enter the working folder {}: {error}", folder.display()),
            });
        }
        for path in exec.env_files.iter() {
            if let Err(reason) = context.read_env_file(&exec.resolve(path, context.home.as_deref())) {
                context.error.get_or_insert(reason);
            }
        }
        context.variables.extend(exec.variables().map(|(name, value)| (name.to_owned(), value.to_owned())));
        match Masker::new(exec.secrets.iter().filter_map(|name| context.variable(name))) {
            Ok(masker) => context.masker = masker,
            Err(error) => _ = context.error.get_or_insert(format!("cannot hide its secrets: {error}")),
        }
        context
    }

    fn read_env_file(&mut self, path: &Path) -> Result<(), String> {
        let bytes = self.as_account(|| env_file::contents(path));
        let bytes = bytes.map_err(|error| format!("cannot read the env_file {}: {error}", path.display()))?;
        let (account, exec) = (self.account().cloned(), &self.job.exec);
        let inherited = |name: &str| match &account {
            Some(account) => {
                environment_of(account, exec).find(|(own, _)| *own == name)?.1.into_string().ok()
            }
            None => exec.inherited_variable(name)?.into_string().ok(),
        };
        env_file::read(&bytes, &mut self.variables, inherited)
            .map(drop)
            .map_err(|(line, cause)| format!("{}:{line}: {cause}", path.display()))
    }

    pub fn account(&self) -> Option<&Account> {
        self.account.as_ref().ok()?.as_ref()
    }

    fn as_account<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        match &self.account {
            Ok(Some(account)) => account.run_as(work),
            Ok(None) => work(),
            Err(reason) => Err(io::Error::other(reason.clone())),
        }
    }

    /// A variable of the job, or else of this process. Only the schedule names one, never a job, so this
    /// may read what jobs do not inherit.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name).cloned().or_else(|| env::var(name).ok())
    }

    pub fn output_path(&self) -> Option<PathBuf> {
        let exec = &self.job.exec;
        Some(exec.resolve(exec.output.as_ref()?.path(), self.home.as_deref()))
    }

    /// Opens the user's own file for the output, making its folders.
    pub fn open_output(&self) -> io::Result<Option<File>> {
        let file = self.reopen_output()?;
        if let (Some(file), Some(Output::Replace(_))) = (&file, &self.job.exec.output)
            && file.metadata()?.is_file()
            && !self.output_path().is_some_and(|path| own_stream::is_descriptor(&path))
        {
            file.set_len(0)?;
        }
        Ok(file)
    }

    /// The same for a run that has written to it already.
    pub fn reopen_output(&self) -> io::Result<Option<File>> {
        let Some(path) = self.output_path() else { return Ok(None) };
        if let Some(stream) = OwnStream::at(&path) {
            return stream.duplicate().map(Some);
        }
        self.as_account(|| {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            // Opening a FIFO that nobody reads must fail, not hang.
            let file =
                File::options().append(true).create(true).custom_flags(libc::O_NONBLOCK).open(&path)?;
            rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::APPEND)?;
            Ok(Some(file))
        })
    }

    /// Waits for a test or a hook, and gives the end of its output.
    pub fn run_to_end(&self, process: Process, stop: Option<&Stop>) -> io::Result<(ProcessEnd, Tail)> {
        self.with_masked_tail(|sink| process.run_to_end(stop, sink))
    }

    /// Gives `read` a sink for output. Secrets are masked before the tail is cut, so that none is cut in two.
    pub fn with_masked_tail<T>(
        &self,
        read: impl FnOnce(&mut dyn FnMut(&[u8])) -> io::Result<T>,
    ) -> io::Result<(T, Tail)> {
        let (mut masker, mut tail) = (self.masker.clone(), Tail::default());
        let result = read(&mut |bytes| masker.push(bytes, |masked| tail.push(masked)))?;
        tail.push(&masker.finish());
        Ok((result, tail))
    }

    pub fn masked(&self, output: &Tail) -> Tail {
        Tail::of(self.masker.mask(&String::from_utf8_lossy(output.bytes())).as_bytes())
    }

    /// Whether both start a process with the same account, variables and priority.
    pub fn is_like(&self, other: &Self) -> bool {
        let (own, others) = (&self.job, &other.job);
        (&own.exec.user, &own.exec.inherited, own.policy.nice, &self.variables)
            == (&others.exec.user, &others.exec.inherited, others.policy.nice, &other.variables)
    }

    /// Starts `script` in the job's shell.
    pub fn start(
        &self,
        script: &str,
        attempt: Option<&Attempt>,
        variables: &[(&str, &OsStr)],
        options: ProcessOptions,
    ) -> io::Result<Process> {
        let mut command = self.shell_command(script)?;
        command.envs(variables.iter().copied());
        self.start_for(command, attempt, options)
    }

    /// Adds the run's variables.
    pub fn start_for(
        &self,
        mut command: Program,
        attempt: Option<&Attempt>,
        options: ProcessOptions,
    ) -> io::Result<Process> {
        command.envs(self.run_variables(attempt).iter().map(|(name, value)| (&**name, value)));
        self.spawn(&command, options)
    }

    pub fn shell_command(&self, script: &str) -> io::Result<Program> {
        let (shell, flags) = self.job.exec.shell.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = self.command(match shell.contains('/') {
            true => self.job.exec.resolve(shell, self.home.as_deref()),
            false => shell.into(),
        });
        command.args(flags).args(["-c", script]);
        Ok(command)
    }

    /// In the job's folder, and with all its variables but [`Context::run_variables`].
    pub fn command(&self, program: impl AsRef<OsStr>) -> Program {
        let (mut command, exec) = (Program::new(program), &self.job.exec);
        command.folder = Some(self.folder.clone());
        if let Some(account) = self.account() {
            command.variables.clear();
            command.envs(environment_of(account, exec));
            command.envs(exec.shell.first().map(|shell| ("SHELL", shell)));
        } else {
            if let Some(inherited) = &exec.inherited {
                command.variables.clear();
                command.envs(inherited.iter().cloned());
            }
            command.variables.retain(|name, _| !is_own(name));
            // So that `sched finish "$SCHED_MUTEX"` in the job finds its lock.
            command.envs(self.state_folder.as_ref().map(|folder| ("SCHED_STATE_DIR", folder)));
        }
        command.envs(&self.variables);
        command
    }

    /// Those that say which event and which run this is.
    pub fn run_variables(&self, attempt: Option<&Attempt>) -> Vec<(Cow<'static, str>, String)> {
        let (job, mut variables) = (&self.job, Vec::with_capacity(10));
        let mut set =
            |name: &'static str, value: Option<String>| variables.extend(Some(name.into()).zip(value));
        let redis = self
            .redis
            .as_ref()
            .filter(|_| self.account().is_none() && !self.variables.contains_key(REDIS_URL));
        set(REDIS_URL, redis.map(|url| url.reveal().to_owned()));
        set("SCHED_APP", Some(job.id.app.to_string()));
        set("SCHED_EVENT", Some(job.id.name.to_string()));
        set("SCHED_MUTEX", job.mutex().map(|mutex| mutex.to_string()));
        let Some(attempt) = attempt else { return variables };
        let slot = attempt.slot_or_now();
        set("SCHED_SLOT", Some(rfc3339(slot)));
        set("SCHED_SLOT_DATE", job.zone.as_ref().map(|zone| zone.local(slot).date_naive().to_string()));
        set("SCHED_RUN_ID", Some(attempt.id.to_string()));
        set("SCHED_ATTEMPT", Some(attempt.number.to_string()));
        match attempt.last_success {
            LastSuccess::NotKnown => {}
            LastSuccess::Never => set("SCHED_LAST_SUCCESS", Some(String::new())),
            LastSuccess::At(slot) => set("SCHED_LAST_SUCCESS", Some(rfc3339(slot))),
        }
        attempt.shard.into_iter().flat_map(Shard::variables).for_each(|(name, value)| set(name, Some(value)));
        let params =
            attempt.params.iter().map(|(name, value)| (params::variable_of(name).into(), value.to_owned()));
        variables.extend(params);
        variables
    }

    /// As the job's account.
    pub fn spawn(&self, command: &Program, options: ProcessOptions) -> io::Result<Process> {
        let account = self.account.as_ref().map_err(|reason| io::Error::other(reason.clone()))?.as_ref();
        Process::start(
            command,
            ProcessOptions { child: ChildOptions { account, ..options.child }, ..options },
        )
        .map_err(|error| {
            io::Error::new(error.kind(), format!("cannot start {}: {error}", command.path.display()))
        })
    }
}

fn other_account(name: &str) -> Result<Option<Account>, String> {
    match Account::named(name)? {
        account if account.is_current() => Ok(None),
        account if account::is_root() => Ok(Some(account)),
        account => Err(format!("only root can run a job as {}", account.name)),
    }
}

/// All that another account's job starts with.
fn environment_of(account: &Account, exec: &ExecOptions) -> impl Iterator<Item = (&'static str, OsString)> {
    let own = [
        ("HOME", account.home.clone().into()),
        ("USER", account.name.clone().into()),
        ("LOGNAME", account.name.clone().into()),
    ];
    INHERITED.into_iter().filter_map(|name| Some((name, exec.inherited_variable(name)?))).chain(own)
}
