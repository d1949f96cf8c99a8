//! What every POST has in common: a JSON body, and being done once for each `Idempotency-Key`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, OnceLock};

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::response::{IntoResponse, Response};
use ring::digest::{SHA256, digest};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::model::job::Job;
use crate::model::params::Params;
use crate::project::Project;
use crate::sys::lock_unpoisoned;
use crate::text::quoted;
use crate::web::{HttpError, Site, WebResult};

const ANSWERS_KEPT: usize = 1000;

type Answer = Arc<OnceLock<WebResult<Value>>>;

/// The latest requests that had a key, by their hash.
#[derive(Default)]
pub struct Answers(Mutex<VecDeque<(Vec<u8>, Answer)>>);

impl Answers {
    fn of(&self, request: &[u8]) -> Answer {
        let (hash, mut answers) = (digest(&SHA256, request).as_ref().to_vec(), lock_unpoisoned(&self.0));
        if let Some((_, answer)) = answers.iter().find(|(known, _)| *known == hash) {
            return answer.clone();
        }
        let answer = Answer::default();
        answers.truncate(ANSWERS_KEPT - 1);
        answers.push_front((hash, answer.clone()));
        answer
    }
}

pub struct Action {
    site: Arc<Site>,
    body: Bytes,
    answer: Answer,
}

impl FromRequest<Arc<Site>> for Action {
    type Rejection = Response;

    async fn from_request(request: Request, site: &Arc<Site>) -> Result<Self, Response> {
        let key = request.headers().get("idempotency-key").filter(|key| !key.is_empty());
        let head = key.map(|key| [key.as_bytes(), b"\n", request.uri().path().as_bytes(), b"\n"].concat());
        let body = Bytes::from_request(request, site).await.map_err(IntoResponse::into_response)?;
        let answer = head.map(|head| site.answers.of(&[&head[..], &body].concat())).unwrap_or_default();
        Ok(Self { site: site.clone(), body, answer })
    }
}

impl Action {
    /// A repeat waits for the first answer, and gets that.
    pub async fn perform(
        self,
        work: impl FnOnce(&Arc<Site>, &Project, Body) -> WebResult<Value> + Send + 'static,
    ) -> WebResult<Response> {
        let Self { site, body, answer } = self;
        site.respond(move |site, project| {
            answer.get_or_init(|| work(site, project, Body(body))).clone().map(Json)
        })
        .await
    }
}

pub struct Body(Bytes);

impl Body {
    pub fn read<T: DeserializeOwned>(&self) -> WebResult<T> {
        let json = Some(self.0.trim_ascii()).filter(|json| !json.is_empty()).unwrap_or(b"{}");
        serde_json::from_slice(json)
            .map_err(|error| HttpError::invalid(format_args!("the JSON body is invalid: {error}")))
    }

    /// For a route that release 92f9112 had, where any body was ignored. So only what looks meant for one of these
    /// fields is refused.
    pub fn read_known<T: DeserializeOwned + Default>(&self, fields: &[&str]) -> WebResult<T> {
        let meant = |key: &str| {
            fields
                .iter()
                .find(|field| strsim::normalized_damerau_levenshtein(&key.to_lowercase(), field) >= 0.75)
        };
        if !self.0.trim_ascii().starts_with(b"{") {
            let field = form_urlencoded::parse(&self.0).find_map(|(key, _)| meant(&key));
            return field.map_or(Ok(T::default()), |field| {
                Err(HttpError::invalid(format_args!("send `{field}` in a JSON object")))
            });
        }
        let object: Map<String, Value> = self.read()?;
        match object.keys().find_map(|key| Some((key, meant(key).filter(|field| *field != key)?))) {
            Some((key, field)) => Err(HttpError::invalid(format_args!(
                "there is no field {}; did you mean `{field}`?",
                quoted(key)
            ))),
            None => self.read(),
        }
    }
}

/// Values for an event's `params`. Numbers and booleans count as their text.
pub type GivenParams = Option<BTreeMap<String, Value>>;

pub fn resolve_params(job: &Job, given: GivenParams) -> WebResult<Params> {
    let text = |(name, value): (String, Value)| match value {
        Value::String(text) => Ok((name, text)),
        Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
        _ => Err(HttpError::invalid(format_args!("the value of {} must be text", quoted(&name)))),
    };
    let given: Vec<_> = given.into_iter().flatten().map(text).collect::<WebResult<_>>()?;
    let given = given.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    Params::resolve(&job.params, given).map_err(HttpError::invalid)
}
