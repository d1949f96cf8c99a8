//! A request that gets an error for an answer.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::project::Refusal;
use crate::state;

pub type WebResult<T> = Result<T, HttpError>;

#[derive(Clone)]
pub struct HttpError(pub StatusCode, pub String);

impl HttpError {
    pub fn invalid(message: impl Display) -> Self {
        Self(StatusCode::BAD_REQUEST, message.to_string())
    }

    pub fn conflict(message: impl Display) -> Self {
        Self(StatusCode::CONFLICT, message.to_string())
    }

    pub fn not_found(message: impl Display) -> Self {
        Self(StatusCode::NOT_FOUND, message.to_string())
    }

    pub fn unavailable(message: impl Display) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, message.to_string())
    }
}

impl From<state::Error> for HttpError {
    fn from(error: state::Error) -> Self {
        Self::unavailable(error)
    }
}

impl From<Refusal> for HttpError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(message) => Self::invalid(message),
            Refusal::NotFound(message) => Self::not_found(message),
            Refusal::Conflict(message) => Self::conflict(message),
            Refusal::State(error) => error.into(),
        }
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}
