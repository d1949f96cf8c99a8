//! The form that stands in for any page until the browser has a session.

use axum::response::Html;
use maud::{PreEscaped, html};

use super::frame::document;
use crate::web::assets::STYLE;

pub fn sign_in(nonce: &str, has_tried: bool) -> Html<String> {
    let body = html! {
        main.gate {
            form.card method="post" {
                h1 { "Sign in to sched" }
                @if has_tried { p.notice role="alert" { "That token is wrong, or the link has expired or been used." } }
                label for="token" { "Token" }
                input #token name="token" type="password" autocomplete="current-password" required autofocus;
                button.primary { "Sign in" }
                p.dim {
                    "It is " code { "SCHED_TOKEN" } " or else the file " code { "token" } " in the state folder. With "
                    code { "SCHED_READ_TOKEN" } " you can look, and change nothing."
                }
            }
        }
    };
    document("Sign in", html! { style nonce=(nonce) { (PreEscaped(STYLE)) } }, body)
}
