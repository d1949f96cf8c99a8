//! Text to a [`Node`] tree, through `serde_yaml`.
//!
//! Its typed readers stop at the first error and its `Value` forgets lines. But it lends each
//! simple scalar straight from the input, and that scalar's address gives the line.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, IgnoredAny, MapAccess, SeqAccess};
use serde::de::{VariantAccess, Visitor};

use super::limits::{self, MAX_BYTES, MAX_DEPTH, MAX_NODES};
use crate::config::node::{Node, Value};

pub const EXPANDS_TOO_FAR: &str = "its aliases expand past the limit of 16 MiB or 3,000,000 values";

pub fn parse(text: &str) -> Result<Node<'_>, serde_yaml::Error> {
    let reader = Reader::new(text);
    let shape = match reader.read(None) {
        Ok(shape) => shape,
        // JSON is YAML, but for the surrogate pairs with which many programs write an emoji.
        Err(error) if serde_json::from_str::<IgnoredAny>(text).is_ok() => {
            let seed = Seed { reader: &Reader::new(text), shape: None, depth: 0 };
            return seed.deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|_| error);
        }
        Err(error) => return Err(error),
    };
    // Numbers and booleans arrive converted. If one may have been spelled unusually, read
    // again, now knowing which nodes are scalars and asking for those as text.
    let odd = ["True", "TRUE", "False", "FALSE", "0x", "0o", "0b", "+", "-0"];
    match reader.fidelity.get() {
        Fidelity::Exact => Ok(shape),
        Fidelity::Usual if !odd.iter().any(|spelling| text.contains(spelling)) => Ok(shape),
        _ => Reader::new(text).read(Some(&shape)),
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fidelity {
    Exact,
    /// Right if integers and booleans have their usual spelling.
    Usual,
    Lost,
}

struct Reader<'a> {
    text: &'a str,
    line_starts: Vec<u32>,
    line: Cell<u32>,
    nodes: Cell<usize>,
    bytes: Cell<usize>,
    fidelity: Cell<Fidelity>,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str) -> Self {
        let line_starts = text.match_indices('\n').map(|(offset, _)| offset as u32 + 1).collect();
        let fidelity = Cell::new(Fidelity::Exact);
        Self { text, line_starts, line: Cell::new(1), nodes: Cell::new(0), bytes: Cell::new(0), fidelity }
    }

    fn read(&self, shape: Option<&Node>) -> Result<Node<'a>, serde_yaml::Error> {
        let mut documents = serde_yaml::Deserializer::from_str(self.text);
        let root = match documents.next() {
            Some(document) => Seed { reader: self, shape, depth: 0 }.deserialize(document)?,
            None => Node::new(1, Value::Null("")),
        };
        for document in documents {
            let fidelity = self.fidelity.get();
            let extra = Seed { reader: self, shape: None, depth: 0 }.deserialize(document)?;
            if !extra.is_null() {
                let line = extra.line;
                return Err(de::Error::custom(format!(
                    "a second YAML document starts near line {line}; give it a file of its own"
                )));
            }
            self.fidelity.set(fidelity);
        }
        Ok(root)
    }

    fn node<E: de::Error>(&self, line: u32, value: Value<'a>) -> Result<Node<'a>, E> {
        self.nodes.set(self.nodes.get() + 1);
        self.bytes.set(self.bytes.get() + if let Value::Text(text) = &value { text.len() + 1 } else { 0 });
        if self.nodes.get() > MAX_NODES || self.bytes.get() > MAX_BYTES + 1 {
            return Err(E::custom(EXPANDS_TOO_FAR));
        }
        Ok(Node::new(line, value))
    }

    fn scalar<E: de::Error>(&self, value: Value<'a>, fidelity: Fidelity) -> Result<Node<'a>, E> {
        self.fidelity.set(self.fidelity.get().max(fidelity));
        self.node(self.line.get(), value)
    }
}

#[derive(Clone, Copy)]
struct Seed<'r, 'a> {
    reader: &'r Reader<'a>,
    /// This node as the first reading found it.
    shape: Option<&'r Node<'r>>,
    /// The lists and maps around it.
    depth: usize,
}

impl Seed<'_, '_> {
    /// The seed for the items of this list or map.
    fn nested<E: de::Error>(self) -> Result<Self, E> {
        if self.depth >= MAX_DEPTH {
            return Err(E::custom(limits::too_deep()));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'a> DeserializeSeed<'a> for Seed<'_, 'a> {
    type Value = Node<'a>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Node<'a>, D::Error> {
        match self.shape.map(|shape| &shape.value) {
            Some(Value::Text(_) | Value::Null(_)) => {
                let is_literal = self.shape.is_some_and(|shape| shape.is_literal);
                Ok(Node { is_literal, ..deserializer.deserialize_str(self)? })
            }
            _ => deserializer.deserialize_any(self),
        }
    }
}

macro_rules! visit_converted {
    ($($method:ident($type:ty) $fidelity:ident,)*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Node<'a>, E> {
            let node = self.reader.scalar(Value::Text(value.to_string().into()), Fidelity::$fidelity)?;
            Ok(Node { is_literal: true, ..node })
        }
    )*};
}

impl<'a> Visitor<'a> for Seed<'_, 'a> {
    type Value = Node<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a YAML value")
    }

    visit_converted! {
        visit_bool(bool) Usual,
        visit_i64(i64) Usual,
        visit_u64(u64) Usual,
        visit_i128(i128) Usual,
        visit_u128(u128) Usual,
        visit_f64(f64) Lost,
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node<'a>, E> {
        self.reader.scalar(Value::Null(""), Fidelity::Lost)
    }

    /// Only an empty file arrives here.
    fn visit_none<E: de::Error>(self) -> Result<Node<'a>, E> {
        self.reader.scalar(Value::Null(""), Fidelity::Exact)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node<'a>, E> {
        let null = self.shape.is_some_and(Node::is_null);
        let value = if null { Value::Null("") } else { Value::Text(Cow::Owned(text.to_owned())) };
        self.reader.scalar(value, Fidelity::Exact)
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'a str) -> Result<Node<'a>, E> {
        let reader = self.reader;
        let offset = text.as_ptr().addr().wrapping_sub(reader.text.as_ptr().addr());
        if offset <= reader.text.len() {
            reader.line.set(reader.line_starts.partition_point(|start| *start as usize <= offset) as u32 + 1);
        }
        let null = self.shape.is_some_and(Node::is_null);
        reader.scalar(if null { Value::Null(text) } else { Value::Text(text.into()) }, Fidelity::Exact)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Node<'a>, A::Error> {
        let mut shapes = self.shape.map_or(&[][..], Node::items).iter();
        let (nested, mut items) = (self.nested()?, Vec::new());
        while let Some(item) = list.next_element_seed(Seed { shape: shapes.next(), ..nested })? {
            items.push(item);
        }
        let line = items.first().map_or(self.reader.line.get(), |item| item.line);
        self.reader.node(line, Value::List(items.into()))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Node<'a>, A::Error> {
        let shapes = match self.shape {
            Some(Node { value: Value::Map(pairs), .. }) => &pairs[..],
            _ => &[],
        };
        let (nested, mut pairs) = (self.nested()?, Vec::new());
        loop {
            let shape = shapes.get(pairs.len());
            let Some(key) = map.next_key_seed(Seed { shape: shape.map(|pair| &pair.0), ..nested })? else {
                break;
            };
            pairs.push((key, map.next_value_seed(Seed { shape: shape.map(|pair| &pair.1), ..nested })?));
        }
        let line = pairs.first().map_or(self.reader.line.get(), |(key, _)| key.line);
        self.reader.node(line, Value::Map(pairs.into()))
    }

    fn visit_enum<A: EnumAccess<'a>>(self, tagged: A) -> Result<Node<'a>, A::Error> {
        let (IgnoredAny, content) = tagged.variant()?;
        content.newtype_variant::<IgnoredAny>()?;
        self.reader.scalar(Value::Tagged, Fidelity::Exact)
    }
}
