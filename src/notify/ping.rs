//! A plain GET, as Laravel's `pingBefore` and `thenPing` send.

use super::{Failure, Message, http, url};
use crate::model::secret::Secret;

pub fn send(message: &Message, template: &Secret) -> Result<(), Failure> {
    http::get(&url::resolve(template, message.variable)?)
}
