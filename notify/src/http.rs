//! Posts JSON to a secret URL, and says what the answer means. Redirects are not followed.

use std::time::Duration;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Limited};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use hyper::{Request, StatusCode};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioExecutor;
use jiff::{SignedDuration, Timestamp};
use percent_encoding::percent_decode_str;
use seismo_pipeline::{Retry, Undelivered};
use serde_json::Value;

use crate::address::Address;

const TIMEOUT: Duration = Duration::from_secs(10);
const TIMEOUT_FOR_A_REASON: Duration = Duration::from_secs(1);
const REASON_BYTES: usize = 64;
const WAIT_AFTER_TIMEOUT: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_RETRY_AFTER: SignedDuration = SignedDuration::from_hours(24);

struct Answer {
    status: StatusCode,
    retry_after: Option<SignedDuration>,
    /// The body of a refusal, if it is short.
    reason: String,
}

pub fn post(address: &Address, body: &Value) -> Result<(), Undelivered> {
    let answer = match exchange(address, body) {
        Ok(Some(answer)) => answer,
        Ok(None) => {
            let cause = format!("it did not answer in {} seconds", TIMEOUT.as_secs());
            return Err(Undelivered { cause, retry: Retry::After(WAIT_AFTER_TIMEOUT) });
        }
        Err(cause) => {
            // A certificate's error names the host, which for some services is the secret.
            let host = address.url.host().unwrap_or_default();
            let cause = format!("it cannot be reached: {}", cause.root_cause()).replace(host, "(its host)");
            return Err(Undelivered { cause, retry: Retry::After(SignedDuration::ZERO) });
        }
    };
    let Answer { status, retry_after, reason } = answer;
    let retry = match (status.as_u16(), retry_after) {
        (200..300, _) => return Ok(()),
        (408 | 429 | 500.., Some(wait)) => Retry::After(wait),
        (429, None) => Retry::After(SignedDuration::ZERO),
        (408 | 500.., None) => Retry::Later,
        _ => Retry::Never,
    };
    // Slack's reasons are words like `channel_is_archived`. Any other body may echo the request.
    let is_word = reason.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    let is_safe = is_word && !reason.is_empty() && !address.contains(&reason);
    let reason = if is_safe { format!(" ({reason})") } else { String::new() };
    Err(Undelivered { cause: format!("it answered {status}{reason}"), retry })
}

/// `None` if the time ran out.
fn exchange(address: &Address, body: &Value) -> Result<Option<Answer>> {
    let mut request = Request::post(&address.url)
        .header(CONTENT_TYPE, "application/json")
        .header(USER_AGENT, concat!("seismo/", env!("CARGO_PKG_VERSION")));
    if let Some((login, _)) = address.url.authority().and_then(|all| all.as_str().rsplit_once('@')) {
        let login: Vec<u8> = percent_decode_str(login).collect();
        request = request.header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(login)));
    }
    let request = request.body(body.to_string())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let answer = runtime.block_on(connect_and_send(request));
    // A lookup of the host may still be waiting.
    runtime.shutdown_background();
    answer
}

async fn connect_and_send(request: Request<String>) -> Result<Option<Answer>> {
    if request.uri().scheme_str() == Some("http") {
        return send(HttpConnector::new(), request).await;
    }
    let tls = HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(rustls::crypto::aws_lc_rs::default_provider())?
        .https_only()
        .enable_http1();
    let Some(proxy) = Matcher::from_env().intercept(request.uri()) else {
        return send(tls.build(), request).await;
    };
    let mut tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    send(tls.wrap_connector(tunnel), request).await
}

async fn send<C>(connector: C, request: Request<String>) -> Result<Option<Answer>>
where
    C: Connect + Clone + Send + Sync + 'static,
{
    let client = Client::builder(TokioExecutor::new()).build(connector);
    let Ok(response) = tokio::time::timeout(TIMEOUT, client.request(request)).await else { return Ok(None) };
    let (head, body) = response?.into_parts();
    let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| parse_retry_after(value.to_str().ok()?));
    let mut answer = Answer { status: head.status, retry_after, reason: String::new() };
    if !head.status.is_success()
        && let Ok(Ok(body)) =
            tokio::time::timeout(TIMEOUT_FOR_A_REASON, Limited::new(body, REASON_BYTES).collect()).await
    {
        answer.reason = String::from_utf8_lossy(&body.to_bytes()).trim().to_owned();
    }
    Ok(Some(answer))
}

/// It is a number of seconds, or a date.
fn parse_retry_after(text: &str) -> Option<SignedDuration> {
    let wait = match text.trim().parse() {
        Ok(seconds) => SignedDuration::from_secs(seconds),
        Err(_) => {
            let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
            date.duration_since(Timestamp::now())
        }
    };
    Some(wait.clamp(SignedDuration::ZERO, LONGEST_RETRY_AFTER))
}
