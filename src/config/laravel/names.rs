//! The names of a Laravel application's tasks. History, pauses and claims are stored by name, so a task keeps
//! the one that it had in the last listing.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::config::import::naming;
use crate::model::laravel::{ListedTask, TaskKind};
use crate::model::name::Name;

/// The rest of a name's length is for what tells twins apart.
const FAMILY_LENGTH: usize = 60;
const SUFFIX_LENGTH: usize = 30;

/// The name that the task has if it has no twin.
pub fn family_of(task: &ListedTask) -> Name {
    let readable = |text: &str| Some(Name::part_from(text, FAMILY_LENGTH)).filter(|name| !name.is_empty());
    let by_subject = || match task.kind {
        TaskKind::Artisan => readable(&task.subject),
        TaskKind::Exec => readable(&naming::words_of(&task.subject)?),
        TaskKind::Job | TaskKind::Call => readable(&task.subject.rsplit('\\').next()?.replace('@', ".")),
        TaskKind::Closure => None,
    };
    let name = task.is_named.then(|| readable(&task.description)).flatten().or_else(by_subject);
    Name::stored(&name.unwrap_or_else(|| task.group().replace('.', "-")))
}

pub fn assign(tasks: &mut [ListedTask], earlier: &[ListedTask]) {
    let mut families: Vec<(Name, Vec<&mut ListedTask>)> = Vec::new();
    let mut places = HashMap::new();
    for task in tasks {
        let family = family_of(task);
        let place = *places.entry(family.clone()).or_insert(families.len());
        if place == families.len() {
            families.push((family, Vec::new()));
        }
        families[place].1.push(task);
    }
    let mut earlier_families: HashMap<Name, Vec<&ListedTask>> = HashMap::new();
    earlier.iter().for_each(|task| earlier_families.entry(family_of(task)).or_default().push(task));

    let mut taken = HashSet::new();
    for (family, twins) in &mut families {
        keep_names(family, twins, earlier_families.get(family).map_or(&[], Vec::as_slice), &mut taken);
    }
    for (family, twins) in &mut families {
        give_names(family, twins, &mut taken);
    }
}

fn is_nameless(task: &ListedTask) -> bool {
    task.name.as_str().is_empty()
}

/// From the closest likeness to the loosest. No task gets a name that tells of an argument which it lacks.
fn keep_names(
    family: &Name,
    twins: &mut [&mut ListedTask],
    earlier: &[&ListedTask],
    taken: &mut HashSet<Name>,
) {
    fn timing(task: &ListedTask) -> String {
        format!("{} {:?} {} {:?}", task.expression, task.repeat_seconds, task.timezone, task.environments)
    }
    type Likeness = fn(&ListedTask) -> String;
    let unchanged: Likeness = |task| format!("{} {}", task.fingerprint, timing(task));
    let retimed: Likeness = |task| task.fingerprint.clone();
    let same_words: Likeness = |task| format!("{:?} {}", task.words, timing(task));
    let any: Likeness = |_| String::new();
    let is_alone = twins.len() == 1 && earlier.len() == 1;
    let for_any_name = [unchanged, retimed, same_words].map(|likeness| (likeness, false));
    let for_plain_name =
        [timing as Likeness].into_iter().chain(is_alone.then_some(any)).map(|likeness| (likeness, true));
    for (likeness, must_be_plain) in for_any_name.into_iter().chain(for_plain_name) {
        let mut free: HashMap<String, VecDeque<&Name>> = HashMap::new();
        for old in
            earlier.iter().filter(|old| !taken.contains(&old.name) && (!must_be_plain || old.name == *family))
        {
            free.entry(likeness(old)).or_default().push_back(&old.name);
        }
        for task in twins.iter_mut().filter(|task| is_nameless(task)) {
            if let Some(name) = free.get_mut(&likeness(task)).and_then(VecDeque::pop_front) {
                task.name = name.clone();
                taken.insert(name.clone());
            }
        }
    }
}

/// The family's name, then the arguments that not all twins have, then a number if that is not enough.
fn give_names(family: &Name, twins: &mut [&mut ListedTask], taken: &mut HashSet<Name>) {
    let mut holders: HashMap<String, usize> = HashMap::new();
    for task in twins.iter() {
        let words: HashSet<&String> = task.words.iter().collect();
        words.into_iter().for_each(|word| *holders.entry(word.clone()).or_default() += 1);
    }
    let (count, mut numbers) = (twins.len(), HashMap::<String, u32>::new());
    for task in twins.iter_mut().filter(|task| is_nameless(task)) {
        let telling =
            task.words.iter().filter(|word| holders.get(*word).is_some_and(|holders| *holders < count));
        let suffix = telling.map(|word| Name::part_from(word, SUFFIX_LENGTH)).filter(|word| !word.is_empty());
        let suffix = Name::part_from(&suffix.collect::<Vec<_>>().join(":"), SUFFIX_LENGTH);
        let plain = if suffix.is_empty() { family.to_string() } else { format!("{family}:{suffix}") };
        let number = numbers.entry(plain.clone()).or_insert(1);
        task.name = Name::stored(&plain);
        while !taken.insert(task.name.clone()) {
            *number += 1;
            task.name = Name::stored(&format!("{plain}:{number}"));
        }
    }
}
