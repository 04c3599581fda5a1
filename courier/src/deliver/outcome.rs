//! What an endpoint's answer means.

use ackord::Failure;
use ackord::alerts::Answer;
use axum::http::StatusCode;
use std::time::{Duration, SystemTime};

/// A mistaken header must not park a message, and all of its key, for years.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

pub fn judge(answer: &Answer, now: SystemTime) -> Result<(), Failure> {
    let status = answer.status;
    if status.is_success() {
        return Ok(());
    }
    let header = |name: &str| answer.headers.get(name).and_then(|value| value.to_str().ok());
    // The body is never recorded. Frameworks quote the request in theirs, which would put the URL's secrets and the
    // message's content into logs and alerts. An endpoint that has something to say says it in this header.
    let reason = match header("ackord-error") {
        Some(said) => format!("the endpoint answered {status}: {said}"),
        None if status.is_redirection() => format!("the endpoint answered {status}; redirects are not followed"),
        None => format!("the endpoint answered {status}"),
    };
    if status.is_client_error() && !matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS) {
        return Err(Failure::permanent(reason));
    }
    Err(match header("retry-after").and_then(|text| retry_after(text, now)) {
        Some(delay) => Failure::retry_after(delay, reason),
        None => Failure::retryable(reason),
    })
}

/// A wait of nothing leaves it to the policy, or every attempt would be spent at once.
fn retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    let delay = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(now).ok()?,
    };
    (!delay.is_zero()).then(|| delay.min(MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;
    use ackord::FailureKind::{self, Permanent, RetryAfter, Retryable};
    use axum::http::header::RETRY_AFTER;

    fn kind(status: u16, retry_after: Option<&str>) -> Option<FailureKind> {
        let headers = retry_after.map(|text| (RETRY_AFTER, text.parse().unwrap())).into_iter().collect();
        let answer = Answer { status: status.try_into().unwrap(), headers, body: Vec::new() };
        let now = httpdate::parse_http_date("Sat, 02 Jan 2027 12:00:00 GMT").unwrap();
        judge(&answer, now).err().map(|failure| failure.kind())
    }

    #[test]
    fn the_status_decides() {
        for (statuses, expected) in [
            (&[200, 202, 204, 299][..], None),
            (&[301, 307, 408, 429, 500, 502, 503, 599], Some(Retryable)),
            (&[400, 401, 404, 409, 410, 422], Some(Permanent)),
        ] {
            statuses.iter().for_each(|status| assert_eq!(kind(*status, None), expected, "{status}"));
        }
        assert_eq!(kind(400, Some("5")), Some(Permanent));
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_within_a_day() {
        let after = |seconds| RetryAfter(Duration::from_secs(seconds));
        for (text, expected) in [
            ("120", after(120)),
            ("Sat, 02 Jan 2027 12:01:30 GMT", after(90)),
            ("18446744073709551615", after(86_400)),
            ("Sat, 02 Jan 2027 11:00:00 GMT", Retryable),
            ("0", Retryable),
            ("-1", Retryable),
            ("soon", Retryable),
        ] {
            assert_eq!(kind(503, Some(text)), Some(expected), "{text}");
        }
    }
}
