//! Each limit on the size of input, under a cap on memory and time: how quickly input just past it is refused, and
//! how the cost grows up to it.

mod growth;
mod inputs;

use std::fs;
use std::process::Stdio;

use crate::measure::Target::AtMost;
use crate::measure::{Project, SCHED, Table, interleaved};
use growth::{GROWTH, Growth};
use inputs::{Input, LIMITS, Limit, with_size};

/// In MiB, for the heap and the stacks.
const MEMORY_TO_REFUSE: usize = 256;
const MEMORY_TO_ACCEPT: usize = 1024;

pub fn run(table: &mut Table) {
    println!("Refusing one more than the limit, in processor time and within {MEMORY_TO_REFUSE} MiB");
    for Limit { what, most, arguments, message, input } in LIMITS {
        let trial = Trial::new(input(most + 1), with_size(arguments, most + 1), MEMORY_TO_REFUSE);
        table.check(&format!("  {most} {what}"), trial.refusal(message), "s", AtMost(2.0));
    }
    let nested = inputs::schedule(format!("x-a: {}", "[\"]\",".repeat(40_000)));
    let seconds = Trial::new(nested, vec!["check".to_owned()], MEMORY_TO_REFUSE).refusal("nest more than");
    table.check("  40,000 nested lists with brackets in their text", seconds, "s", AtMost(2.0));

    println!("\nThe cost of ten times the size, within {MEMORY_TO_ACCEPT} MiB");
    for Limit { what, most, arguments, message, input } in LIMITS {
        let largest = compare(table, &Growth { what, usual: most / 10, arguments, input: *input });
        assert!(!largest.has_said(message), "{what}: refused within the limit");
    }
    for growth in GROWTH {
        compare(table, growth);
    }
}

/// Gives the larger trial.
fn compare(table: &mut Table, Growth { what, usual, arguments, input }: &Growth) -> Trial {
    let [small, large] = [*usual, usual * 10]
        .map(|size| Trial::new(input(size), with_size(arguments, size), MEMORY_TO_ACCEPT));
    let [tenth, whole] = interleaved(3, [&|| small.seconds(), &|| large.seconds()]);
    let what = format!("  {what}, to {} ({:.0} ms)", usual * 10, whole * 1000.0);
    // The shell counts whole milliseconds.
    table.check(&what, whole / tenth.max(0.001), "times", AtMost(12.0));
    large
}

struct Trial {
    project: Project,
    command: Vec<String>,
}

impl Trial {
    fn new(input: Input, arguments: Vec<String>, mebibytes: usize) -> Self {
        let project = Project::new(0, |_| Vec::new());
        input.write(&project.path(""));
        let caps = ["prlimit", &format!("--data={}", mebibytes << 20), "--cpu=30", "--core=0", &SCHED];
        Self { project, command: caps.into_iter().map(String::from).chain(arguments).collect() }
    }

    /// Its processor time, or infinity if a cap has ended it.
    fn seconds(&self) -> f64 {
        let mut shell = self.project.program("bash");
        shell.args(["-c", "TIMEFORMAT='%3U %3S'; time \"$@\" >said 2>&1", "bash"]).args(&self.command);
        let output = shell.stderr(Stdio::piped()).output().unwrap();
        if output.status.code().is_none_or(|code| code > 2) {
            return f64::INFINITY;
        }
        String::from_utf8_lossy(&output.stderr)
            .split_whitespace()
            .map(|part| part.parse::<f64>().unwrap())
            .sum()
    }

    /// The same, or infinity if it has not given this message.
    fn refusal(&self, message: &str) -> f64 {
        let seconds = self.seconds();
        if self.has_said(message) { seconds } else { f64::INFINITY }
    }

    fn has_said(&self, message: &str) -> bool {
        fs::read_to_string(self.project.path("said")).unwrap().contains(message)
    }
}
