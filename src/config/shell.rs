//! A rough reading of shell text, for warnings, names and `doctor`. Nothing that runs depends on it.

use crate::model::job::ExecOptions;

#[derive(Default)]
pub struct Script<'a> {
    pub commands: Vec<Simple<'a>>,
    pub operators: Vec<&'a str>,
    /// The text without comments and without what is in quotes.
    pub bare: String,
    pub without_closing_comment: &'a str,
    closing_comment: &'a str,
    /// It ends within a quote or a substitution.
    pub is_unclosed: bool,
}

/// A simple command.
#[derive(Default)]
pub struct Simple<'a> {
    /// As written, without the keywords, assignments and redirections before them. Never empty.
    pub words: Vec<&'a str>,
    pub assignments: Vec<&'a str>,
    /// The files that it is redirected into.
    pub outputs: Vec<&'a str>,
    /// The operator after it, or nothing at the end of the text.
    pub end: &'a str,
}

impl<'a> Script<'a> {
    fn push(&mut self, command: Simple<'a>) {
        self.commands.extend((!command.words.is_empty()).then_some(command));
    }

    pub fn ends_in_comment(&self) -> bool {
        !self.closing_comment.is_empty()
    }
}

impl<'a> Simple<'a> {
    pub fn program(&self) -> &'a str {
        self.words.first().copied().unwrap_or_default()
    }

    /// Without its folder.
    pub fn program_name(&self) -> &'a str {
        self.program().rsplit('/').next().unwrap_or_default()
    }

    pub fn has_flag(&self, letter: char) -> bool {
        self.words
            .iter()
            .any(|word| word.starts_with('-') && !word.starts_with("--") && word.contains(letter))
    }
}

/// The job's shell, if it is one whose text [`scan`] can read.
pub fn name_of(exec: &ExecOptions) -> Option<&str> {
    let name = exec.shell.first()?.rsplit('/').next()?;
    ["sh", "dash", "ash", "bash", "ksh", "zsh"].contains(&name).then_some(name)
}

const OPERATORS: [&str; 19] = [
    "&>>", "<<<", "&&", "||", "|&", "&>", "<<", ">>", ">&", "<&", ">|", "<(", ">(", "|", "&", ";", "\n", "(",
    ")",
];

const KEYWORDS: [&str; 12] =
    ["if", "then", "else", "elif", "fi", "while", "until", "do", "done", "!", "{", "}"];

/// It stops at a here-document, whose lines are not commands.
pub fn scan(text: &str) -> Script<'_> {
    let text = text.trim();
    let mut script = Script { without_closing_comment: text, ..Script::default() };
    let (mut command, mut redirection) = (Simple::default(), None);
    let mut rest = text;
    while !rest.is_empty() {
        let operator = OPERATORS.into_iter().chain(["<", ">"]).find(|operator| rest.starts_with(operator));
        let length = if let Some(operator) = operator {
            script.operators.push(operator);
            script.bare += operator;
            redirection = Some(operator).filter(|operator| operator.contains(['<', '>']));
            if operator == "<<" {
                break;
            } else if redirection.is_none() {
                script.push(Simple { end: operator, ..std::mem::take(&mut command) });
            }
            operator.len()
        } else if rest.starts_with('#') {
            if !rest.contains('\n') {
                (script.without_closing_comment, script.closing_comment) =
                    text.split_at(text.len() - rest.len());
            }
            rest.find('\n').unwrap_or(rest.len())
        } else if rest.starts_with("\\\n") {
            2
        } else {
            let word = &rest[..word_length(rest, &mut script)];
            let is_descriptor =
                rest[word.len()..].starts_with(['<', '>']) && word.bytes().all(|byte| byte.is_ascii_digit());
            let is_first = command.words.is_empty();
            match (redirection.take(), word.split_once('=')) {
                (Some(">" | ">>" | ">|" | "&>" | "&>>"), _) => command.outputs.push(word),
                (Some(_), _) => {}
                _ if is_descriptor || (is_first && KEYWORDS.contains(&word)) => {}
                (_, Some((name, _))) if is_first && is_name(name) => command.assignments.push(word),
                _ => command.words.push(word),
            }
            word.len()
        };
        script.bare.push(' ');
        rest = rest[length..].trim_start_matches([' ', '\t']);
    }
    script.push(command);
    script
}

pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Whether a value that is taken literally looks meant for a shell to expand. A `$` in a password does not.
pub fn seems_to_expand(value: &str) -> bool {
    let is_reference = |part: &str| {
        let name =
            part.strip_prefix('$').and_then(|rest| rest.split(['/', ':', ' ']).next()).unwrap_or_default();
        name.len() > 1 && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    };
    let is_enclosed =
        |(open, close)| value.split_once(open).is_some_and(|(_, rest): (_, &str)| rest.contains(close));
    [("${", '}'), ("$(", ')')].into_iter().any(is_enclosed)
        || value.split([':', '/', ' ']).any(|part| part == "~" || is_reference(part))
}

/// Quotes and substitutions belong to their word.
fn word_length(text: &str, script: &mut Script) -> usize {
    let bare = &mut script.bare;
    let mut closers = Vec::new();
    let mut previous = ' ';
    let mut letters = text.char_indices();
    while let Some((index, letter)) = letters.next() {
        match (letter, closers.last()) {
            (_, Some(closer)) if letter == *closer => drop(closers.pop()),
            (_, Some('\'')) => {}
            ('\\', _) => drop(letters.next()),
            ('(', _) if previous == '$' => closers.push(')'),
            ('(', Some(')')) => closers.push(')'),
            ('`', _) => closers.push('`'),
            (_, Some('"')) => {}
            ('\'' | '"', _) => {
                bare.extend(closers.is_empty().then_some(letter));
                closers.push(letter);
            }
            (' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')', None) => return index,
            (_, None) => bare.push(letter),
            _ => {}
        }
        previous = letter;
    }
    script.is_unclosed = !closers.is_empty();
    text.len()
}
