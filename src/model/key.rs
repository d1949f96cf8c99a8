//! The keys of a schedule file, and the warnings that it can silence.

/// Declares a set of keys once, for the loader, its suggestions and the JSON Schema.
macro_rules! keys {
    ($set:ident { $($variant:ident $name:literal $meaning:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub enum $set { $($variant,)* }

        impl $set {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)* }
            }

            pub fn names() -> impl Iterator<Item = &'static str> {
                Self::ALL.iter().map(|key| key.name())
            }

            /// Reads the snake_case or the camelCase spelling.
            pub fn parse(written: &str) -> Option<Self> {
                match written {
                    $($name => Some(Self::$variant),)*
                    _ => Self::ALL.iter().copied().find(|key| camel_case(key.name()).eq(written.chars())),
                }
            }
        }
    };
}

keys!(TopKey {
    App "app" "The name that identifies this project's events, whatever folder it is in",
    Defaults "defaults" "Keys that every event of this file starts from",
    Events "events" "The events, in the order in which foreground ones run",
    EventsFrom "events_from" "A command that prints further events, as YAML or JSON",
    Laravel "laravel" "The folder of a Laravel application, whose tasks become events",
    Overrides "overrides" "Keys for generated events, by name; * matches any text",
    Calendars "calendars" "The app's calendars of closed days, by name",
    Pools "pools" "The app's pools, each with the most runs that may go on at once",
    KeepDays "keep_days" "Days for which runs and their output are kept",
    KeepRuns "keep_runs" "Runs that are kept of each event",
    KeepOutput "keep_output" "The most that this file's events keep in logs, such as 500M",
});

keys!(Key {
    Name "name" "Identifies the event in its app",
    RenamedFrom "renamed_from" "The event's former name, whose history, pause, claims and lock it keeps",
    Description "description" "Shown by `sched list`",
    Enabled "enabled" "`false` keeps the event listed but never due",
    Command "command" "Shell text, handed unchanged to the shell",
    LaravelTask "laravel_task" "In place of a command: a task of a Laravel application, as `sched import` writes it",
    ForEach "for_each" "Variables with lists of values; there is one event, NAME:VALUE, for each",
    Args "args" "Escaped and appended to the command",
    Params "params" "Values that `--param` can set for one run, each with a default or a list of allowed ones",
    Cron "cron" "A cron expression or a descriptor such as @daily, or a list of them",
    Frequency "frequency" "A chain of Laravel's frequency methods, or a list of them",
    Once "once" "The one time at which it runs, in place of `cron` or `frequency`",
    StartsAt "starts_at" "It has no slot before this date or time",
    EndsAt "ends_at" "It has no slot after this date or time",
    Timezone "timezone" "An IANA zone; the host's by default",
    Days "days" "Weekdays on which it may run, on top of the timing",
    Between "between" "Run only between these two times of day",
    UnlessBetween "unless_between" "Do not run between these two times of day",
    Calendar "calendar" "One of `calendars`; it has no slot on a closed day",
    OnHoliday "on_holiday" "Whether a slot on a closed day is dropped, or moves to the previous or the next open day",
    Environments "environments" "Due only under these --env names",
    When "when" "Shell tests that must all exit 0",
    Skip "skip" "Shell tests of which none may exit 0",
    WithoutOverlapping "without_overlapping" "Skip while the last run lives; a duration says when its holder counts as blocking",
    Mutex "mutex" "A lock name shared with other events of the app",
    RunInBackground "run_in_background" "Detach; the tick does not wait",
    SendOutputTo "send_output_to" "A file that each run's output replaces",
    AppendOutputTo "append_output_to" "A file that each run's output is added to",
    Cwd "cwd" "The working folder",
    Shell "shell" "The shell and its flags; /bin/sh by default",
    Env "env" "Variables for the command, its tests and its hooks",
    EnvFile "env_file" "Files of NAME=value lines, read at each run",
    Secrets "secrets" "Variables whose values are hidden in kept, printed and sent output",
    Stdin "stdin" "Text for the command's standard input",
    User "user" "The account to run as; needs root",
    Timeout "timeout" "Send TERM to all its processes after this long",
    MemoryLimit "memory_limit" "Stop the run when all its processes together use more than this",
    Nice "nice" "The command's priority, from -20 (highest; below 0 needs root) to 19",
    KillAfter "kill_after" "Send KILL this long after TERM",
    Retries "retries" "Further attempts after a failure or a timeout",
    RetryDelay "retry_delay" "The pause before the first retry; it doubles each time",
    RetryInterrupted "retry_interrupted" "Let a scheduled run that sched had to stop use one of its retries later",
    SuccessCodes "success_codes" "The exit codes that count as success",
    FailOnOutput "fail_on_output" "A regular expression; a run that prints a matching line has failed",
    OnOverlap "on_overlap" "What a run does when its lock is held",
    CatchUp "catch_up" "Run the latest missed slot, once; a duration is its greatest age",
    CatchUpAll "catch_up_all" "With `catch_up`: run every missed slot within its age, oldest first",
    Jitter "jitter" "Start up to this much later",
    WarnAfter "warn_after" "A run that lasts longer makes the event unhealthy; 24h by default",
    ExpectSuccessWithin "expect_success_within" "The event is unhealthy when no run has succeeded for this long",
    EvenWhenPaused "even_when_paused" "Ignore a pause of the whole app",
    IgnoreWarnings "ignore_warnings" "Warnings of `sched check` that do not apply to this event",
    Before "before" "Shell hooks before the command; a failing one fails the run",
    After "after" "Shell hooks after every run",
    OnSuccess "on_success" "Shell hooks after a success",
    OnFailure "on_failure" "Shell hooks after a failure",
    ThenRun "then_run" "Events to start after a success",
    Needs "needs" "Events whose latest slot must have succeeded before this one runs",
    NeedsTimeout "needs_timeout" "How long a run waits for its `needs`; 24h by default",
    Pool "pool" "One of `pools`; a run waits until that has a free place",
    PingBefore "ping_before" "URLs to GET before the command",
    ThenPing "then_ping" "URLs to GET after every run",
    PingOnSuccess "ping_on_success" "URLs to GET after a success",
    PingOnFailure "ping_on_failure" "URLs to GET after a failure",
    Healthcheck "healthcheck" "A healthchecks.io-style ping URL",
    AlertWebhook "alert_webhook" "URLs that get a message when the event or its app turns unhealthy or recovers",
    AlertEmail "alert_email" "Mail addresses that get the same alerts",
    OnAlert "on_alert" "Shell hooks that get the same alerts, as JSON on standard input",
    AlertAfter "alert_after" "Failed runs in a row before an alert is sent; 1 by default",
    RecoverAfter "recover_after" "Successful runs in a row before a recovery is sent; 1 by default",
    RemindEvery "remind_every" "Repeat an alert this often while it lasts",
    EmailOutputTo "email_output_to" "Addresses that get any output",
    EmailOutputOnFailure "email_output_on_failure" "Addresses that get the output of a failure",
    OnOneServer "on_one_server" "One run for each slot among all hosts with this app; needs Redis",
    Route "route" "How to choose the executor that runs it; needs Redis",
    Labels "labels" "With `route`: only executors that have all of these labels run it",
});

keys!(CalendarKey {
    File "file" "Files of holidays: iCalendar, or one date a line",
    Dates "dates" "Holidays: 2027-12-24, 12-31 for each year, or 2027-12-24..2027-12-31",
    Weekend "weekend" "The weekdays that are closed; Saturday and Sunday by default",
});

keys!(EventsFromKey {
    Command "command" "Shell text that prints a list of events",
    Refresh "refresh" "How long an answer serves; without this and `watch` it is asked at every tick",
    Watch "watch" "Files and folders; it is asked again when one changes",
});

keys!(LaravelKey {
    Path "path" "The application's folder",
    Php "php" "The PHP program and its flags; php by default",
    Refresh "refresh" "How long a list of its tasks serves while no file changes; 1h by default",
});

keys!(LaravelTaskKey {
    Path "path" "The application's folder",
    Php "php" "The PHP program and its flags; php by default",
    Id "id" "Which of its tasks",
});

keys!(WebhookKey {
    Url "url" "Where to POST",
    Headers "headers" "Further HTTP headers",
    Format "format" "The service that gets it; with this key, a tick's alerts come as one message",
    Body "body" "JSON whose strings may hold {text}, {app}, {event}, {host}, {healthy} and {output}",
});

keys!(Warning {
    NeverDue "never_due" "The timing names a date that never comes",
    EveryMinute "every_minute" "A timing such as `* 3 * * *` runs sixty times",
    UnevenStep "uneven_step" "A step such as `*/45` is not the interval that it seems",
    LaravelReading "laravel_reading" "Laravel reads its frequency or a line of its env_file otherwise",
    EitherDay "either_day" "Both day fields are restricted, so either may match",
    ClockChange "clock_change" "A clock change in the coming year skips or repeats one of its times",
    NotOnPath "not_on_path" "A program is not on the PATH that the job will get",
    BashSyntax "bash_syntax" "The command has bash syntax but runs under /bin/sh",
    Pipeline "pipeline" "A pipeline hides the failure of all but its last command",
    QuietGrep "quiet_grep" "The command ends in grep, which exits 1 when it prints nothing",
    UnclosedQuote "unclosed_quote" "The command leaves a quote open",
    EscapedPercent "escaped_percent" "The command has a crontab's escaped percent sign in quotes",
    Ampersand "ampersand" "The command ends in &, so its run ends before its work",
    NeedsTerminal "needs_terminal" "The command asks docker for a terminal",
    HookNamesEvent "hook_names_event" "A hook or a test is the name of an event",
    HiddenDefault "hidden_default" "Its `when` or `skip` replaces the one in `defaults`",
    BadEnvFile "bad_env_file" "A line of an env_file cannot be read",
    UnknownVariable "unknown_variable" "Nothing sets a variable that a URL or the command uses",
    LiteralVariable "literal_variable" "A value of `env` looks as if it would be expanded",
    ArgsAfterComment "args_after_comment" "The command ends in a comment, which swallows `args`",
    MissingPath "missing_path" "The working folder, a script or an env_file does not exist, or a script is not executable",
    SharedSlot "shared_slot" "Two events share a mutex and a slot, so one of them loses that slot",
    UnknownSecret "unknown_secret" "`secrets` names a variable that nothing sets",
    NoRetries "no_retries" "`retry_interrupted` has no `retries` to use",
    PingRate "ping_rate" "A `healthcheck` would get more pings a minute than healthchecks.io takes",
    UnusedProxy "unused_proxy" "A proxy is set that pings and alerts do not go through",
    ClearLogin "clear_login" "SCHED_SMTP_URL sends its login to another host without TLS",
    StaleCalendar "stale_calendar" "The last holiday of its calendar is near or past",
    CalendarEntries "calendar_entries" "Its calendar has entries that may not be meant as they are read",
    NoCalendar "no_calendar" "It counts business days without any of the app's calendars",
    IdleParent "idle_parent" "It needs an event that has no slots where it runs, so it is always skipped",
    Dialect "dialect" "A crontab's line may not mean what it seems to",
    ReleaseFolder "release_folder" "The file lies in a release folder and has no `app`; its first event can silence this",
});

impl Key {
    /// Whether the other is a different key that sets the same thing.
    pub fn is_alternative_to(self, other: Self) -> bool {
        let first_way = |key| match key {
            Self::LaravelTask => Self::Command,
            Self::Frequency | Self::Once => Self::Cron,
            Self::AppendOutputTo => Self::SendOutputTo,
            key => key,
        };
        self != other && first_way(self) == first_way(other)
    }
}

impl Warning {
    /// The message, and how to silence it.
    pub fn with_hint(self, message: &str) -> String {
        format!("{message} (ignore_warnings: {})", self.name())
    }
}

pub fn camel_case(snake_case: &str) -> impl Iterator<Item = char> {
    let before = std::iter::once(' ').chain(snake_case.chars());
    snake_case.chars().zip(before).filter_map(|pair| match pair {
        ('_', _) => None,
        (letter, '_') => Some(letter.to_ascii_uppercase()),
        (letter, _) => Some(letter),
    })
}
