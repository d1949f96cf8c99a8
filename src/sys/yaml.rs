//! The C-style parser under `serde_yaml`, read as a stream, which `serde_yaml` does not offer.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Token {
    /// It begins.
    List,
    Map,
    Close,
    /// A scalar or an alias.
    Word {
        is_events: bool,
    },
}

/// Ends at the end of the text or at its first syntax error.
pub struct Tokens<'a> {
    /// Boxed because the parser points to itself. `None` if it could not be set up.
    parser: Option<Box<MaybeUninit<unsafe_libyaml::yaml_parser_t>>>,
    text: PhantomData<&'a str>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut parser = Box::new_uninit();
        // SAFETY: the parser never moves, and `text` outlives it.
        let ready = unsafe {
            let ready = unsafe_libyaml::yaml_parser_initialize(parser.as_mut_ptr()).ok;
            if ready {
                unsafe_libyaml::yaml_parser_set_input_string(
                    parser.as_mut_ptr(),
                    text.as_ptr(),
                    text.len() as u64,
                );
            }
            ready
        };
        Self { parser: ready.then_some(parser), text: PhantomData }
    }
}

impl Iterator for Tokens<'_> {
    type Item = Token;

    fn next(&mut self) -> Option<Token> {
        let parser = self.parser.as_mut()?.as_mut_ptr();
        loop {
            let mut event = MaybeUninit::uninit();
            // SAFETY: a successful parse fills the event, whose scalar is read only for that
            // type of event and before the event is deleted.
            let (kind, is_events) = unsafe {
                if unsafe_libyaml::yaml_parser_parse(parser, event.as_mut_ptr()).fail {
                    return None;
                }
                let event = event.assume_init_mut();
                let kind = event.type_;
                let is_events = kind == unsafe_libyaml::YAML_SCALAR_EVENT && {
                    let scalar = event.data.scalar;
                    std::slice::from_raw_parts(scalar.value, scalar.length as usize) == b"events"
                };
                unsafe_libyaml::yaml_event_delete(event);
                (kind, is_events)
            };
            return Some(match kind {
                unsafe_libyaml::YAML_SEQUENCE_START_EVENT => Token::List,
                unsafe_libyaml::YAML_MAPPING_START_EVENT => Token::Map,
                unsafe_libyaml::YAML_SEQUENCE_END_EVENT | unsafe_libyaml::YAML_MAPPING_END_EVENT => {
                    Token::Close
                }
                unsafe_libyaml::YAML_SCALAR_EVENT | unsafe_libyaml::YAML_ALIAS_EVENT => {
                    Token::Word { is_events }
                }
                unsafe_libyaml::YAML_STREAM_END_EVENT | unsafe_libyaml::YAML_NO_EVENT => return None,
                _ => continue,
            });
        }
    }
}

impl Drop for Tokens<'_> {
    fn drop(&mut self) {
        if let Some(parser) = &mut self.parser {
            // SAFETY: it was initialised in `new` and is not used again.
            unsafe { unsafe_libyaml::yaml_parser_delete(parser.as_mut_ptr()) }
        }
    }
}
