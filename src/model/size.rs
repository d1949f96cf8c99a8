//! An amount of memory or disk space.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::quoted;

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Size(pub u64);

impl Size {
    /// Redis's scripts keep only 14 digits of a number.
    const MAX: u64 = 64 << 40;

    /// Reads `512M` or `2G`, in powers of 1,024.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text != "0" && text.parse::<u64>().is_ok() {
            return Err(format!("{} has no unit; write {text}K, {text}M or {text}G", quoted(text)));
        }
        let has_unit = text == "0" || text.ends_with(char::is_alphabetic);
        match parse_size::Config::new().with_binary().parse_size(text).ok().filter(|_| has_unit) {
            Some(bytes @ ..=Self::MAX) => Ok(Self(bytes)),
            Some(_) => Err(format!("{} is more than 64T", quoted(text))),
            None => Err(format!("{} is not a size; write it like 512M or 2G", quoted(text))),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let power = (self.0.max(1).ilog2() / 10).min(4);
        let amount = format!("{:.1}", self.0 as f64 / 1024_f64.powi(power as i32));
        write!(formatter, "{}{}", amount.trim_end_matches(".0"), ["B", "K", "M", "G", "T"][power as usize])
    }
}
