//! The manual: its examples do what it says, and its links lead somewhere.
//! `MANUAL_PAGE=guides/work` limits these tests to the pages whose path holds that text.

mod output;
mod page;
mod session;

use std::fs;
use std::path::{Path, PathBuf};

use page::{Action, Page};
use session::Session;

use crate::world::World;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn markdown_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { markdown_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|end| end == "md")).collect()
}

fn pages() -> Vec<(PathBuf, Page)> {
    let mut paths = markdown_files(&Path::new(ROOT).join("docs"));
    paths.push(Path::new(ROOT).join("README.md"));
    let wanted = std::env::var("MANUAL_PAGE").unwrap_or_default();
    paths.retain(|path| path.strip_prefix(ROOT).unwrap().to_string_lossy().contains(&wanted));
    assert!(!paths.is_empty(), "no page has {wanted:?} in its path");
    paths.sort();
    paths.into_iter().map(|path| (path.clone(), Page::read(&path))).collect()
}

/// The schedules that no example runs.
pub fn schedules() -> Vec<String> {
    pages().into_iter().flat_map(|(_, page)| page.schedules).map(|(_, text)| text).collect()
}

/// What is wrong, and on which line of the page.
type Mistake = (usize, String);

#[track_caller]
fn check_each_page(check: impl Fn(&Path, &Page) -> Vec<Mistake>) {
    let mut report = String::new();
    for (path, page) in pages() {
        for (line, mistake) in check(&path, &page) {
            report += &format!("\n{}:{line}: {mistake}\n", path.strip_prefix(ROOT).unwrap().display());
        }
    }
    assert!(report.is_empty(), "{report}");
}

/// It ends at the first mistake, since each step builds on those before it.
fn run_examples(page: &Page) -> Vec<Mistake> {
    if !page.steps.iter().any(|(_, action)| matches!(action, Action::Run { .. })) {
        return Vec::new();
    }
    let mut session = Session::start();
    Vec::from_iter(page.steps.iter().find_map(|(line, action)| Some((*line, session.take(action).err()?))))
}

fn check_schedules(page: &Page) -> Vec<Mistake> {
    let world = World::empty();
    let check = |(line, schedule): &(usize, String)| {
        world.write("schedules/main.yaml", schedule);
        let ran = world.sched(&["check"]);
        (ran.code != 0).then(|| (*line, ran.out + &ran.err))
    };
    page.schedules.iter().filter_map(check).collect()
}

fn check_usage(page: &Page) -> Vec<Mistake> {
    let world = World::empty();
    let check = |(line, words): &(usize, Vec<String>)| {
        // The parser reads all that comes before `--help`, and then nothing is run.
        let words = words.iter().map(String::as_str).take_while(|word| !["--", "help"].contains(word));
        let ran = world.sched(&words.chain(["--help"]).collect::<Vec<_>>());
        (ran.code != 0).then_some((*line, ran.err))
    };
    page.calls.iter().filter_map(check).collect()
}

fn check_links(path: &Path, page: &Page) -> Vec<Mistake> {
    let leads_somewhere = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { path.to_owned() } else { path.with_file_name(file) };
        target.exists() && (anchor.is_empty() || Page::read(&target).anchors.iter().any(|it| it == anchor))
    };
    let broken = page.links.iter().filter(|(_, link)| !link.contains("://") && !leads_somewhere(link));
    broken.map(|(line, link)| (*line, format!("{link} leads nowhere"))).collect()
}

#[test]
#[ignore = "needs libfaketime, redis-server and what the examples run"]
fn every_example_does_what_the_manual_shows() {
    check_each_page(|_, page| run_examples(page));
}

#[test]
fn every_schedule_that_is_only_shown_is_valid() {
    check_each_page(|_, page| check_schedules(page));
}

#[test]
fn every_command_that_is_only_shown_is_understood() {
    check_each_page(|_, page| check_usage(page));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    check_each_page(check_links);
}

fn lines_of(mistakes: Vec<Mistake>) -> Vec<usize> {
    mistakes.into_iter().map(|(line, _)| line).collect()
}

#[test]
#[ignore = "needs libfaketime"]
fn a_wrong_example_is_found() {
    let page = "```yaml
# schedules/shop.yaml
events: [{name: job, command: 'echo $SCHED_SLOT in $PWD; exit 3', cron: '0 * * * *'}]
```
<!-- clock: 2027-05-04T12:00:05Z -->
```console
$ sched run > /dev/null 2>&1
$ echo $?
1
$ sched logs job
2027-05-04T12:00:00Z in /srv/shop
```
<!-- test: true -->
";
    assert_eq!(run_examples(&Page::parse(page)), []);
    for (right, wrong, line) in [
        ("04T12:00:00Z", "05T12:00:00Z", 10),
        ("/srv/shop\n", "/srv/shop\nand more\n", 10),
        ("2027-05-04T12:00:00Z in /srv/shop\n", "", 10),
        ("$ echo $?\n1\n", "", 7),
        ("\n1\n", "\n2\n", 7),
        ("test: true", "test: false", 13),
    ] {
        assert_eq!(lines_of(run_examples(&Page::parse(&page.replace(right, wrong)))), [line], "{wrong}");
    }
}

#[test]
fn a_wrong_schedule_flag_or_link_is_found() {
    let world = World::empty();
    world.write(
        "page.md",
        "# `sched run`, twice
[good](#sched-run-twice) [good](page.md#sched-run-twice-1) [good](https://example.com/a#b)
[bad](#sched-run) ![bad](missing.png)
## `sched run`, twice
```yaml
events: [{name: job}]
```
```sh
sched list --next | grep --no-such-flag   # sched lst
cd /srv/shop && TZ=UTC sudo sched list --nxt
```",
    );
    let page = Page::read(&world.path("page.md"));
    assert_eq!(lines_of(check_links(&world.path("page.md"), &page)), [3, 3]);
    assert_eq!(lines_of(check_schedules(&page)), [5]);
    assert_eq!(lines_of(check_usage(&page)), [10]);
}
