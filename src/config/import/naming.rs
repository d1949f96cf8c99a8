//! Readable, unique names drawn from commands.

use std::collections::{HashMap, HashSet};

use crate::config::shell;
use crate::model::name::Name;

/// Programs that only start another, or that only decide whether to.
const WRAPPERS: [&str; 20] = [
    "nice", "ionice", "env", "flock", "timeout", "chronic", "sudo", "nohup", "exec", "sh", "bash", "php",
    "python", "python3", "perl", "ruby", "node", "artisan", "run-one", "bundle",
];
const GUARDS: [&str; 11] =
    ["cd", "test", "[", "[[", "command", "which", "sleep", ".", "source", "umask", "export"];

#[derive(Default)]
pub struct Names {
    taken: HashSet<String>,
    last_number: HashMap<String, usize>,
}

impl Names {
    pub fn for_command(&mut self, command: &str) -> String {
        let base = words_of(command).unwrap_or_else(|| "job".to_owned());
        let number = self.last_number.entry(base.clone()).or_insert(0);
        loop {
            *number += 1;
            let name = if *number == 1 { base.clone() } else { format!("{base}-{number}") };
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}

/// The program, and its first argument that reads like a word.
pub fn words_of(command: &str) -> Option<String> {
    let script = shell::scan(command);
    let doing = script.commands.iter().find(|command| !GUARDS.contains(&command.program()));
    let words = &doing.or(script.commands.first())?.words;
    let is_wrapping = |word: &&&str| {
        let file = stem(word).trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
        WRAPPERS.contains(&file)
            || word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
            || word.contains('=')
            || word.ends_with(".lock")
    };
    let mut rest = words.iter().skip_while(is_wrapping);
    let program = rest.next().or(words.first())?;
    let subject = match stem(program) {
        "run-parts" => rest.last().map(|folder| stem(folder)),
        _ => rest.next().copied().filter(|word| {
            word.len() > 1 && word.starts_with(char::is_alphabetic) && word.chars().all(Name::allows)
        }),
    };
    let program = stem(program);
    let program = program
        .rsplit_once('.')
        .filter(|(name, end)| !name.is_empty() && end.len() <= 3)
        .map_or(program, |(name, _)| name);
    let name: String = [Some(program), subject].into_iter().flatten().collect::<Vec<_>>().join("-");
    let name: String = name
        .chars()
        .map(|letter| if Name::allows(letter) && letter != ' ' { letter } else { '-' })
        .take(48)
        .collect();
    Some(name.trim_matches(['-', '.', ':']).to_owned()).filter(|name| !name.is_empty())
}

fn stem(word: &str) -> &str {
    let word = word.trim_matches(['\'', '"']).trim_end_matches('/');
    word.rsplit('/').next().unwrap_or(word)
}
