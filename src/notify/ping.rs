//! A plain GET, as Laravel's `pingBefore` and `thenPing` send.

use super::http::{self, Body};
use super::{Message, url};
use crate::model::secret::Secret;

pub fn send(message: &Message, template: &Secret) -> Result<(), String> {
    http::send(url::resolve(template, message.variable)?, "", Body::None)
}
