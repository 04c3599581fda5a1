use crate::secs;
use ackord_core::message::{Headers, Value};
use ackord_core::receipt::*;
use ackord_core::{Progress, Timestamp};

const SENT: Timestamp = Timestamp::constant(1_800_000_000, 123_456_000);

fn route(exchange: Option<&str>) -> Route {
    Route { exchange: exchange.map(Into::into), topic: "receipts".into() }
}

fn own_headers() -> Headers {
    [("tenant".into(), "acme".into())].into()
}

fn requested(route: &Route) -> Headers {
    let mut headers = own_headers();
    headers.insert("ackord-receipt-exchange".into(), "left over".into());
    ReceiptRequest::write(&mut headers, route, SENT, &["billing".into(), "dispatch".into()]);
    headers
}

/// Takes the request, and checks that only the application's headers are left.
fn take(mut headers: Headers, consumer: &str) -> Option<ReceiptRequest> {
    let request = ReceiptRequest::take(&mut headers, "m1", consumer);
    assert_eq!(headers, own_headers());
    request
}

#[test]
fn an_expected_consumer_answers_the_send_that_asked() {
    for route in [route(None), route(Some("answers"))] {
        assert!(requested(&route).values().all(|value| value.as_str().is_some()), "every header is text");
        let request = take(requested(&route), "dispatch").unwrap();
        assert_eq!(request.route, route);
        let receipt = request.answer("dispatch", ReceiptStatus::Handled);
        assert_eq!(receipt.stamp(), Some(SENT));
        let wire = r#"{"id":"m1","consumer":"dispatch","status":"handled","send":"1800000000123456"}"#;
        assert_eq!(serde_json::to_string(&receipt).unwrap(), wire);
    }
}

#[test]
fn a_consumer_that_is_not_named_does_not_answer() {
    for consumer in ["bill", "Billing", "billing,dispatch", ""] {
        assert_eq!(take(requested(&route(None)), consumer), None, "{consumer:?}");
    }
}

#[test]
fn a_malformed_request_is_removed_and_not_answered() {
    let unusable =
        ["".into(), "nul\0".into(), "x".repeat(256).into(), 17.into(), b"billing".to_vec().into(), Value::Null];
    for name in ["ackord-receipt-to", "ackord-send", "ackord-expect"] {
        for value in unusable.iter().cloned().map(Some).chain([None]) {
            let mut headers = requested(&route(None));
            headers.remove(name);
            headers.extend(value.clone().map(|value| (name.into(), value)));
            assert_eq!(take(headers, "billing"), None, "{name} = {value:?}");
        }
    }
}

#[test]
fn a_long_list_of_consumers_is_well_formed() {
    let mut headers = own_headers();
    ReceiptRequest::write(&mut headers, &route(None), SENT, &["x".repeat(255), "billing".into()]);
    assert!(take(headers, "billing").is_some());
}

#[test]
fn a_send_that_is_no_time_has_no_stamp() {
    for send in ["", "soon", "1.5", "9223372036854775807", "99999999999999999999"] {
        let receipt =
            Receipt { id: "m1".into(), consumer: "a".into(), status: ReceiptStatus::Stored, send: send.into() };
        assert_eq!(receipt.stamp(), None, "{send:?}");
    }
}

#[test]
fn silence_is_probed_and_only_a_later_answer_is_loss() {
    let mut progress = Progress::first_try();
    progress.detail.sent = Some(SENT);
    let statuses = [("a", ReceiptStatus::Awaited), ("b", ReceiptStatus::Awaited), ("has-it", ReceiptStatus::Stored)];
    progress.detail.receipts = statuses.map(|(name, status)| (name.into(), status)).into();
    let (now, timeout) = (SENT + secs(1000), secs(60));
    let behind = |at| Heard { answered: SENT, at };
    let (active, silent) = (behind(now - secs(59)), behind(now - timeout));
    let ahead = Heard { answered: SENT + std::time::Duration::from_micros(1), ..silent };
    for (a, b, has_it, expected) in [
        (active, active, ahead, Review::Wait),
        (active, behind(now + timeout), silent, Review::Wait),
        (active, silent, ahead, Review::Probe(vec!["b"])),
        (silent, silent, silent, Review::Probe(vec!["a", "b"])),
        (silent, ahead, active, Review::Resend),
    ] {
        let heard = |consumer: &str| match consumer {
            "a" => a,
            "b" => b,
            _ => has_it,
        };
        assert_eq!(review(&progress, now, timeout, heard), expected);
    }
}
