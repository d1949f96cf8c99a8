//! `sched import`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::exit::{CommandError, CommandResult, CommandStatus};
use super::options::GlobalOptions;
use super::output::print_error;
use crate::config::import::crontab::{self, Dialect, Form};
use crate::config::import::{laravel_app, laravel_list};
use crate::config::lint::{self, Inherited};
use crate::config::source::Source;
use crate::config::{self, source};
use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::laravel::LaravelApp;
use crate::run::list_laravel;

#[derive(clap::Args)]
pub struct Arguments {
    /// What the file is
    kind: Kind,
    /// The file, or - for stdin; or a Laravel application's folder
    file: PathBuf,
    /// The PHP program for a Laravel application [default: php]
    #[arg(long, value_name = "PROGRAM")]
    php: Option<String>,
    /// The crontab has a user column, as /etc/crontab and /etc/cron.d do
    #[arg(long)]
    system: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// A crontab
    Crontab,
    /// An application, or the output of its `php artisan schedule:list --json`
    Laravel,
}

pub fn run(options: &GlobalOptions, arguments: Arguments) -> CommandResult {
    let label = source::label(&arguments.file);
    let invalid = |error: Diagnostic| CommandError::Usage(error.to_string());
    let text = || source::read(&arguments.file).map_err(invalid);
    let app = Source::laravel(&arguments.file).path;
    let is_app = matches!(arguments.kind, Kind::Laravel) && app.is_dir();
    if let Some(cause) = cause_of_unreadable(&arguments.file).filter(|_| !is_app) {
        return Err(invalid(Diagnostic::error(label, None, cause)));
    }
    let dialect = options.dialect.unwrap_or_default();
    let imported = match (arguments.kind, arguments.system) {
        _ if arguments.php.is_some() && !is_app => {
            return Err(CommandError::Usage("--php is for a Laravel application's folder".to_owned()));
        }
        (Kind::Laravel, _) | (_, true) if dialect != Dialect::Cron => {
            return Err(CommandError::Usage("--dialect is for a crontab without a user column".to_owned()));
        }
        (Kind::Crontab, system) => {
            let form = if system { Form::System } else { Form::User(dialect) };
            crontab::read(&source::contents(&arguments.file).map_err(invalid)?, form, label)
        }
        (Kind::Laravel, false) if is_app => {
            let mut app = LaravelApp::at(app);
            app.php = arguments.php.clone().map_or(app.php, |php| vec![php]);
            let listing =
                list_laravel(&app).map_err(|cause| invalid(Diagnostic::error(label, None, cause)))?;
            laravel_app::read(&app, &listing)
        }
        (Kind::Laravel, false) => laravel_list::read(&text()?, label).map_err(invalid)?,
        (Kind::Laravel, true) => return Err(CommandError::Usage("--system is for a crontab".to_owned())),
    };
    // Show the result's errors and warnings now, while they have the line numbers of the input.
    let mut schedule = config::from_tree(&imported.tree("imported"), label, &std::env::current_dir()?);
    schedule.is_converted = true;
    let mut diagnostics = [
        &imported.diagnostics[..],
        &schedule.errors,
        &lint::warnings(&schedule, &Inherited::from_this_process(), chrono::Utc::now()),
    ]
    .concat();
    diagnostics.sort_by_key(|diagnostic| diagnostic.line);
    io::stdout().write_all(imported.into_yaml().as_bytes())?;
    if !diagnostics.is_empty() {
        print_error(diagnostics.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"));
    }
    Ok(if diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error) {
        CommandStatus::Invalid
    } else {
        CommandStatus::Fine
    })
}

/// The loader's own messages speak of a schedule, which this is not yet.
fn cause_of_unreadable(file: &Path) -> Option<String> {
    match rustix::fs::access(file, rustix::fs::Access::READ_OK).map_err(io::Error::from) {
        _ if file == Path::new(source::STDIN) => None,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Some("there is no such file or folder".to_owned())
        }
        Err(error) => Some(format!("cannot read it: {error}")),
        Ok(()) => file.is_dir().then(|| "this is a folder; import each crontab in it by itself".to_owned()),
    }
}
