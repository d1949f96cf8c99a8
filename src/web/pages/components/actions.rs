//! Buttons that change something, and their dialogs. scripts/actions.js sends them.

use maud::{Markup, Render, html};
use serde_json::Value;

use crate::model::params::{Param, Params};

/// A button that posts the fields of its form, if it has one.
#[derive(Default)]
pub struct Post<'a> {
    pub id: &'a str,
    pub class: &'a str,
    pub label: &'a str,
    pub route: String,
    /// Further fields.
    pub body: Option<Value>,
    /// What the page says while it waits for the answer.
    pub busy: &'a str,
    /// What it says afterwards. With none, it goes to the run that was started.
    pub done: Option<&'a str>,
}

impl Render for Post<'_> {
    fn render(&self) -> Markup {
        html! {
            button id=(self.id) class=(self.class) data-post=(self.route) data-body=[&self.body.as_ref().map(Value::to_string)]
                data-busy=(self.busy) data-done=[self.done] { (self.label) }
        }
    }
}

/// It opens the dialog `ID-dialog`.
pub fn dialog_button(id: &str, class: &str, label: &str) -> Markup {
    html! { button id=(id) class=(class) data-opens={ (id) "-dialog" } aria-haspopup="dialog" { (label) } }
}

pub fn dialog(id: &str, title: &str, fields: Markup, confirm: Post) -> Markup {
    html! {
        dialog id={ (id) "-dialog" } aria-label=(title) {
            form.fields {
                h2 { (title) }
                (fields)
                p.notice.bad.error role="alert" {}
                div.actions { (confirm) button type="button" data-closes { "Cancel" } }
            }
        }
    }
}

/// Each starts with its value in `given`, or else its default.
pub fn param_fields(params: &[Param], given: Option<&Params>) -> Markup {
    html! {
        @for Param { name, default, allowed } in params {
            @let given = given.and_then(|given| given.iter().find(|(own, _)| own == name));
            @let first = given.map_or(default.as_str(), |(_, value)| value);
            label data-key=(name) data-param=(name) data-default=(default) {
                code { (name) }
                @if !allowed.is_empty() {
                    select { @for value in allowed { option data-key=(value) value=(value) selected[value == first] { (value) } } }
                } @else if first.contains('\n') {
                    // A browser drops a line break that follows the tag.
                    textarea { "\n" (first) }
                } @else {
                    input value=(first) autocapitalize="off" spellcheck="false";
                }
            }
        }
    }
}

pub fn checkbox(name: &str, is_checked: bool, label: Markup) -> Markup {
    html! { label.check { input type="checkbox" name=(name) value="true" checked[is_checked]; span { (label) } } }
}
