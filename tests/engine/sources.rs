//! Ids and keys from where other systems put them.

use crate::{lab::*, seen::Seen, setup::*};
use ackord::{Fixed, Message, Source, State};

trials! {
    BACKENDS => ids_and_keys_come_from_the_named_place_and_no_other;
    PAUSED => a_function_finds_ids_and_its_panic_kills_one_message, a_constant_key_orders_the_whole_queue;
}

async fn ids_and_keys_come_from_the_named_place_and_no_other(lab: Lab) {
    type Place = fn(Message, &str) -> Message;
    let (header, correlation_id): (Place, Place) =
        (|message, text| message.header("order", text), |message, text| message.correlation_id(text));
    for ((ids, put_id), (keys, put_key)) in [
        (("correlation_id", correlation_id), ("header:order", header)),
        (("header:order", header), ("correlation_id", correlation_id)),
    ] {
        let (lab, seen) = (lab.with_another_queue(), Seen::default());
        let queue = lab.queue().id_from(ids.parse().unwrap()).key_from(keys.parse().unwrap());
        let ackord = lab.start(queue, seen.handler()).await;
        ackord.idle(MOMENT).await.unwrap();
        let placed = |native, id| put_key(put_id(lab.message(native), id), "K");
        let bare = || lab.message("native").header("ackord-key", "ignored");
        lab.publish([placed("1", "first"), placed("2", "first"), placed("1", "second"), bare(), bare()]).await;

        lab.until_counts(&lab.inbox, &[(State::Confirmed, 4)]).await;
        let (keyed, unkeyed): (Vec<_>, Vec<_>) = seen.messages().into_iter().partition(|got| got.key.is_some());
        let keyed: Vec<_> = keyed.iter().map(|got| (&*got.id, got.key.as_deref())).collect();
        assert_eq!(keyed, [("first", Some("K")), ("second", Some("K"))]);
        assert!(unkeyed.len() == 2 && unkeyed.iter().all(|got| got.id != "native"), "{unkeyed:?}");
        stop(ackord).await;
    }
}

async fn a_function_finds_ids_and_its_panic_kills_one_message(lab: Lab) {
    let seen = Seen::default();
    let ids = Source::function(|message| match String::from_utf8(message.body.to_vec()) {
        Ok(text) => Some(text),
        Err(_) => std::panic::resume_unwind(Box::new("it is not text")),
    });
    let _ackord = lab.start(lab.queue().id_from(ids), seen.handler()).await;
    lab.publish([&b"17"[..], b"\xff", b"17", b"18"].map(|body| Message::new(&lab.name, body))).await;

    lab.until_counts(&lab.inbox, &[(State::Confirmed, 2), (State::Dead, 1)]).await;
    assert_eq!(seen.ids(), ["17", "18"]);
    let dead = lab.record(&lab.inbox, &lab.list(&lab.inbox, Some(State::Dead)).await[0].id).await.unwrap();
    assert!(error(&dead).contains("it is not text") && dead.message.body == b"\xff"[..], "{dead:?}");
}

async fn a_constant_key_orders_the_whole_queue(lab: Lab) {
    let seen = Seen::default();
    let handler = seen.judging(|message, attempt| match (message.id.ends_with('3'), attempt) {
        (true, 1) => Err("no rider is free".into()),
        _ => Ok(()),
    });
    let queue = lab.queue().key_from(Source::Constant("all".into())).retry(Fixed::new(2, SECOND));
    let _ackord = lab.start(queue, handler).await;
    lab.publish((0..30).map(|n| lab.message(n))).await;

    seen.until(30).await;
    assert_order_by_key(&seen.ids(), 1);
}
