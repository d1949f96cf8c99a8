//! A rough reading of shell text, for warnings and names. Nothing that runs depends on it.

#[derive(Default)]
pub struct Script<'a> {
    /// Each simple command's words as written, without keywords, assignments and redirections before them.
    pub commands: Vec<Vec<&'a str>>,
    pub operators: Vec<&'a str>,
    /// The text without comments and without what is in quotes.
    pub bare: String,
    pub ends_in_comment: bool,
}

const OPERATORS: [&str; 19] = [
    "&>>", "<<<", "&&", "||", "|&", "&>", "<<", ">>", ">&", "<&", ">|", "<(", ">(", "|", "&", ";", "\n", "(",
    ")",
];

const KEYWORDS: [&str; 12] =
    ["if", "then", "else", "elif", "fi", "while", "until", "do", "done", "!", "{", "}"];

/// It stops at a here-document, whose lines are not commands.
pub fn scan(text: &str) -> Script<'_> {
    let mut script = Script::default();
    let mut words: Vec<&str> = Vec::new();
    let mut redirected = false;
    let mut rest = text.trim();
    while !rest.is_empty() {
        let operator = OPERATORS.into_iter().chain(["<", ">"]).find(|operator| rest.starts_with(operator));
        let length = if let Some(operator) = operator {
            script.operators.push(operator);
            script.bare += operator;
            redirected = operator.contains(['<', '>']);
            if operator == "<<" {
                break;
            } else if !redirected && !words.is_empty() {
                script.commands.push(std::mem::take(&mut words));
            }
            operator.len()
        } else if rest.starts_with('#') {
            script.ends_in_comment = !rest.contains('\n');
            rest.find('\n').unwrap_or(rest.len())
        } else if rest.starts_with("\\\n") {
            2
        } else {
            let word = &rest[..word_length(rest, &mut script.bare)];
            let is_descriptor =
                rest[word.len()..].starts_with(['<', '>']) && word.bytes().all(|byte| byte.is_ascii_digit());
            let is_prefix = words.is_empty()
                && (KEYWORDS.contains(&word) || word.split_once('=').is_some_and(|(name, _)| is_name(name)));
            if !std::mem::take(&mut redirected) && !is_descriptor && !is_prefix {
                words.push(word);
            }
            word.len()
        };
        script.bare.push(' ');
        rest = rest[length..].trim_start_matches([' ', '\t']);
    }
    script.commands.extend((!words.is_empty()).then_some(words));
    script
}

pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Quotes and substitutions belong to their word.
fn word_length(text: &str, bare: &mut String) -> usize {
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
    text.len()
}
