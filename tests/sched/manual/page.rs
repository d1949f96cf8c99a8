//! What a page of the manual holds for the tests.
//!
//! | In the page | Meaning |
//! |---|---|
//! | A block that starts with `# PATH`, perhaps after a `#!` line | A file, which is written |
//! | A `console` block | Commands after `$ `, each with its output. It exits 0 unless `$ echo $?` follows |
//! | An `sh` block | Commands that a test cannot run. Those of `sched` must still parse |
//! | Any other `yaml` block with `events:` | A schedule that must be valid |
//! | `<!-- test: SHELL -->` | Set-up that the reader does not see |
//! | `<!-- clock: TIME -->` | The time from here on |
//! | `<!-- needs: redis -->` | A Redis, in `SCHED_REDIS_URL` |

use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub enum Action {
    Write { path: String, text: String },
    Run { command: String, output: String, code: i32 },
    SetClock(String),
    StartRedis,
}

/// Each item has the number of its line.
#[derive(Default)]
pub struct Page {
    pub steps: Vec<(usize, Action)>,
    /// Those that no command can have read.
    pub schedules: Vec<(usize, String)>,
    /// The arguments of each `sched` in an `sh` block.
    pub calls: Vec<(usize, Vec<String>)>,
    pub links: Vec<(usize, String)>,
    pub anchors: Vec<String>,
}

impl Page {
    pub fn read(path: &Path) -> Self {
        Self::parse(&std::fs::read_to_string(path).unwrap())
    }

    pub fn parse(markdown: &str) -> Self {
        let mut page = Self::default();
        let mut text = String::new();
        let mut language = String::new();
        for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
            let line = || markdown[..range.start].matches('\n').count() + 1;
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push((line(), dest_url.into_string()));
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    language = name.into_string();
                    text.clear();
                }
                Event::Start(Tag::Heading { .. } | Tag::HtmlBlock) => text.clear(),
                Event::Text(part) | Event::Code(part) | Event::Html(part) => text += &part,
                Event::End(TagEnd::Heading(_)) => page.add_heading(&text),
                Event::End(TagEnd::CodeBlock) => {
                    page.add_block(line(), &std::mem::take(&mut language), &text)
                }
                Event::End(TagEnd::HtmlBlock) => page.add_comment(line(), &text),
                _ => {}
            }
        }
        for (line, action) in page.steps.iter().rev() {
            match action {
                Action::Run { .. } => break,
                Action::Write { path, text } if path.ends_with(".yaml") && text.contains("events:") => {
                    page.schedules.push((*line, text.clone()));
                }
                _ => {}
            }
        }
        page
    }

    /// By GitHub's rule.
    fn add_heading(&mut self, title: &str) {
        let mut anchor = title.to_lowercase().replace(' ', "-");
        anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        let mut choices =
            [anchor.clone()].into_iter().chain((1..).map(|number| format!("{anchor}-{number}")));
        self.anchors.push(choices.find(|choice| !self.anchors.contains(choice)).unwrap());
    }

    fn add_block(&mut self, line: usize, language: &str, text: &str) {
        let lines = (line + 1..).zip(text.lines());
        match (path_in(text), language) {
            (Some(path), _) => self.steps.push((line, Action::Write { path, text: text.to_owned() })),
            (_, "console") => lines.for_each(|(line, text)| self.add_console_line(line, text)),
            (_, "sh") => {
                self.calls
                    .extend(lines.flat_map(|(line, text)| calls_in(text).map(move |call| (line, call))));
            }
            (_, "yaml") if text.contains("events:") => self.schedules.push((line, text.to_owned())),
            _ => {}
        }
    }

    fn add_console_line(&mut self, line: usize, text: &str) {
        if let Some(command) = text.strip_prefix("$ ").filter(|command| *command != "echo $?") {
            return self.add_command(line, command.to_owned(), "");
        }
        let Some((_, Action::Run { command, output, code })) = self.steps.last_mut() else {
            panic!("line {line} follows no command: {text}");
        };
        if command.ends_with('\\') {
            *command += &format!("\n{text}");
        } else if let Some(rest) = output.strip_suffix("$ echo $?\n") {
            *code = text.parse().unwrap_or_else(|_| panic!("line {line} is no exit status: {text}"));
            *output = rest.to_owned();
        } else {
            *output += &format!("{text}\n");
        }
    }

    fn add_comment(&mut self, line: usize, html: &str) {
        let comment = html.trim().strip_prefix("<!--").and_then(|rest| rest.strip_suffix("-->"));
        let Some((kind, value)) = comment.and_then(|comment| comment.split_once(':')) else { return };
        match (kind.trim(), value.trim()) {
            ("test", command) => self.add_command(line, command.to_owned(), "..."),
            ("clock", time) => self.steps.push((line, Action::SetClock(time.to_owned()))),
            ("needs", "redis") => self.steps.push((line, Action::StartRedis)),
            _ => panic!("line {line} is not understood: {html}"),
        }
    }

    fn add_command(&mut self, line: usize, command: String, output: &str) {
        self.steps.push((line, Action::Run { command, output: output.to_owned(), code: 0 }));
    }
}

/// The file that a block's first comment names, unless that lies outside the project and the home folder.
fn path_in(block: &str) -> Option<String> {
    let path = block.lines().find(|line| !line.starts_with("#!"))?.strip_prefix("# ")?;
    let path = path.strip_prefix("/srv/shop/").unwrap_or(path);
    let is_plain = path.chars().all(|letter| letter.is_alphanumeric() || "~/._-".contains(letter));
    (is_plain && !path.starts_with('/') && !path.contains("..")).then(|| path.to_owned())
}

fn calls_in(line: &str) -> impl Iterator<Item = Vec<String>> {
    let words = shlex::split(line.trim_end_matches('\\')).unwrap_or_default();
    let is_operator = |word: &String| word.trim_start_matches('2').starts_with(['|', '&', ';', '<', '>']);
    let calls = words.split(is_operator).filter_map(|command| {
        let mut words = command.iter().skip_while(|word| *word == "sudo" || word.contains('='));
        (words.next()? == "sched").then(|| words.cloned().collect())
    });
    calls.collect::<Vec<_>>().into_iter()
}
