//! The fluent builder of an event. It only gathers keys; the schedule's loader checks them.

use std::time::Duration;

use crate::config::node::Node;
use crate::model::key::Key;

/// Builds an event. It comes from [`Schedule::exec`](crate::Schedule::exec) or
/// [`Schedule::call`](crate::Schedule::call).
///
/// Each method sets the schedule file's key of the same name, and [`Event::set`] any other. The
/// frequency methods chain as they do in Laravel.
///
/// ```
/// use std::time::Duration;
///
/// let mut schedule = sched::Schedule::new("shop");
/// schedule
///     .exec("report", "php artisan report:send")
///     .args(["--to", "O'Brien & Sons"])
///     .weekdays()
///     .daily_at("09:00")
///     .timezone("Europe/Dublin")
///     .timeout(Duration::from_secs(600))
///     .set("success_codes", ["0", "24"]);
/// schedule.check()?;
/// # Ok::<(), sched::Error>(())
/// ```
#[derive(Clone)]
pub struct Event {
    keys: Vec<(String, Node<'static>)>,
    chain: String,
    variables: Vec<(String, String)>,
    params: Vec<(String, Node<'static>)>,
}

macro_rules! frequencies {
    ($($method:ident($($argument:ident: $type:ty),*) $meaning:literal,)*) => {$(
        #[doc = $meaning]
        pub fn $method(&mut self $(, $argument: $type)*) -> &mut Self {
            self.add_frequency(stringify!($method), &[$($argument.to_string()),*])
        }
    )*};
}

macro_rules! texts {
    ($($method:ident $key:ident $meaning:literal,)*) => {$(
        #[doc = $meaning]
        pub fn $method(&mut self, text: impl Into<String>) -> &mut Self {
            self.put(Key::$key.name(), Node::of_text(text))
        }
    )*};
}

macro_rules! scripts {
    ($($method:ident $key:ident $meaning:literal,)*) => {$(
        #[doc = $meaning]
        pub fn $method(&mut self, script: impl Into<String>) -> &mut Self {
            self.add(Key::$key, [script])
        }
    )*};
}

impl Event {
    pub(super) fn new(name: String, command: Node<'static>) -> Self {
        let keys = vec![
            (Key::Name.name().to_owned(), Node::of_text(name)),
            (Key::Command.name().to_owned(), command),
        ];
        Self { keys, chain: String::new(), variables: Vec::new(), params: Vec::new() }
    }

    frequencies! {
        every_minute() "Each minute.",
        every_five_minutes() "Each fifth minute.",
        every_fifteen_minutes() "Each quarter of an hour.",
        hourly() "On the hour.",
        hourly_at(minute: u32) "At this minute of each hour.",
        daily() "At midnight.",
        daily_at(time: &str) "At this time of day, such as `13:00`.",
        weekly_on(weekday: u32, time: &str) "On this weekday, where 0 is Sunday.",
        monthly_on(date: u32, time: &str) "On this date of each month.",
        last_day_of_month(time: &str) "On each month's last day.",
        business_day(number: i32, time: &str) "On this open day of each month, where -1 is the last.",
        weekdays() "Only from Monday to Friday.",
        weekends() "Only on Saturday and Sunday.",
    }

    texts! {
        cron Cron "A cron expression or a descriptor, in place of a frequency.",
        timezone Timezone "An IANA zone.",
        description Description "What the event is for.",
        cwd Cwd "The working folder.",
        shell Shell "The shell and its flags.",
        user User "The account to run as.",
        route Route "How to choose its executor, such as `round_robin`. Only under [`Schedule::main`](crate::Schedule::main).",
        mutex Mutex "A lock that other events share.",
        pool Pool "One that [`Schedule::pool`](crate::Schedule::pool) has declared.",
        calendar Calendar "One that [`Schedule::calendar`](crate::Schedule::calendar) has declared.",
        send_output_to SendOutputTo "A file that each run's output replaces.",
        append_output_to AppendOutputTo "A file that each run's output is added to.",
    }

    scripts! {
        when When "Adds a shell test that must succeed.",
        skip Skip "Adds a shell test that must fail.",
        before Before "Adds a shell hook before the command.",
        after After "Adds a shell hook after every run.",
        on_success OnSuccess "Adds a shell hook after a success.",
        on_failure OnFailure "Adds a shell hook after a failure.",
    }

    /// Adds any of Laravel's frequency methods, as text: `twiceDaily(3, 15)`.
    pub fn frequency(&mut self, chain: &str) -> &mut Self {
        self.chain += &format!("{chain} ");
        self
    }

    /// Only between these two times of day.
    pub fn between(&mut self, start: &str, end: &str) -> &mut Self {
        self.set(Key::Between.name(), [start, end])
    }

    /// Adds arguments, which reach the command exactly as given.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        self.add(Key::Args, args)
    }

    /// Adds events whose latest slot must have succeeded before this one runs.
    pub fn needs(&mut self, events: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        self.add(Key::Needs, events)
    }

    /// Adds labels that an executor must have to run it. It needs a [`route`](Self::route).
    pub fn labels(&mut self, labels: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        self.add(Key::Labels, labels)
    }

    /// Sets a variable.
    pub fn env(&mut self, name: impl Into<String>, value: impl Into<String>) -> &mut Self {
        let name = name.into();
        self.variables.retain(|(earlier, _)| *earlier != name);
        self.variables.push((name, value.into()));
        self
    }

    /// Declares a parameter that `--param` can set to any text.
    pub fn param(&mut self, name: impl Into<String>, default: impl Into<String>) -> &mut Self {
        self.declare_param(name.into(), Node::of_text(default))
    }

    /// Declares a parameter that can have only these values. The first is its default.
    pub fn param_of(
        &mut self,
        name: impl Into<String>,
        allowed: impl IntoIterator<Item = impl Into<String>>,
    ) -> &mut Self {
        self.declare_param(name.into(), Node::of_list(allowed.into_iter().map(Node::of_text).collect()))
    }

    /// One run for each slot among all hosts. Only under [`Schedule::main`](crate::Schedule::main).
    pub fn on_one_server(&mut self) -> &mut Self {
        self.set(Key::OnOneServer.name(), ["true"])
    }

    /// Skips a run while the last one lives.
    pub fn without_overlapping(&mut self) -> &mut Self {
        self.set(Key::WithoutOverlapping.name(), ["true"])
    }

    /// Starts beside the other events, not after them. A tick of the library still waits for it.
    pub fn run_in_background(&mut self) -> &mut Self {
        self.set(Key::RunInBackground.name(), ["true"])
    }

    /// Stops an attempt after this long.
    pub fn timeout(&mut self, limit: Duration) -> &mut Self {
        self.set(Key::Timeout.name(), [duration_text(limit)])
    }

    /// Tries again this many times after a failure, at first after `delay`.
    pub fn retries(&mut self, count: u32, delay: Duration) -> &mut Self {
        self.set(Key::Retries.name(), [count.to_string()]).set(Key::RetryDelay.name(), [duration_text(delay)])
    }

    /// Sets any key of the schedule file, to one value or to a list.
    pub fn set(&mut self, key: &str, values: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        let mut values: Vec<Node> = values.into_iter().map(Node::of_text).collect();
        let node = if values.len() == 1 { values.remove(0) } else { Node::of_list(values) };
        self.put(key, node)
    }

    fn declare_param(&mut self, param: String, values: Node<'static>) -> &mut Self {
        self.params.retain(|(earlier, _)| *earlier != param);
        self.params.push((param, values));
        self.put(Key::Params.name(), Node::of_map(self.params.clone()))
    }

    fn put(&mut self, key: &str, node: Node<'static>) -> &mut Self {
        self.keys.retain(|(earlier, _)| earlier != key);
        self.keys.push((key.to_owned(), node));
        self
    }

    fn add(&mut self, key: Key, values: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        let earlier =
            self.keys.iter().filter(|(name, _)| name == key.name()).flat_map(|(_, node)| node.items());
        let all = earlier.cloned().chain(values.into_iter().map(Node::of_text)).collect();
        self.put(key.name(), Node::of_list(all))
    }

    fn add_frequency(&mut self, method: &str, arguments: &[String]) -> &mut Self {
        // An argument must not be able to close its call and open another.
        let arguments: Vec<String> =
            arguments.iter().map(|argument| argument.replace([')', ','], "?")).collect();
        self.frequency(&format!("{method}({})", arguments.join(", ")))
    }

    pub(super) fn node(&self) -> Node<'static> {
        let mut keys = self.keys.clone();
        if !self.chain.is_empty() {
            keys.push((Key::Frequency.name().to_owned(), Node::of_text(&*self.chain)));
        }
        if !self.variables.is_empty() {
            let variables = self.variables.iter().map(|(name, value)| (name.clone(), Node::of_text(value)));
            keys.push((Key::Env.name().to_owned(), Node::of_map(variables)));
        }
        Node::of_map(keys)
    }
}

fn duration_text(length: Duration) -> String {
    format!("{}s {}ns", length.as_secs(), length.subsec_nanos())
}
