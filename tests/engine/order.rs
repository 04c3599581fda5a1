//! A message that is in trouble holds up its own key, and no other.

use crate::{lab::*, seen::Seen, setup::*};
use ackord::admin::{Action, BlockedKey};
use ackord::{Fixed, Mailbox, State};

trials! {
    STORES =>
        a_crowd_behind_a_dead_message_in_the_outbox_holds_up_no_other_key_and_resumes_at_its_discard,
        followers_of_a_dead_message_in_the_inbox_resume_at_its_replay;
    BACKENDS => a_key_waits_for_its_first_message_at_publish_and_then_in_the_handler;
}

async fn a_key_waits_for_its_first_message_at_publish_and_then_in_the_handler(lab: Lab) {
    let (seen, forever) = (Seen::default(), Fixed::new(u32::MAX, MOMENT * 4));
    let (handler, fault) = seen.failing_on("K1");
    let start = async |pattern| {
        let queue = lab.queue().bind(&lab.name, pattern).retry(forever);
        lab.builder().relay_retry(forever).consume(queue, handler.clone()).start().await.unwrap()
    };
    let assert_blocked = async |mailbox: &Mailbox| {
        for id in ["K2", "K3"] {
            let follower = lab.until_state(mailbox, id, State::Pending).await;
            assert_eq!(follower.blocker.as_deref(), Some("K1"));
        }
    };
    let messages = [("K1", "late"), ("K2", "early"), ("K3", "early"), ("L1", "early")];
    lab.submit(messages.map(|(id, topic)| lab.event(id, topic).key(&id[..1]))).await;

    let ackord = start("early").await;
    lab.until_record(OUTBOX, "K1", |first| first.progress.attempts >= 2).await;
    seen.until(1).await;
    assert_blocked(OUTBOX).await;
    assert_eq!(seen.ids(), ["L1"]);
    stop(ackord).await;

    let ackord = start("late").await;
    lab.until_record(&lab.inbox, "K1", |first| first.progress.attempts >= 2).await;
    ackord.send(lab.event("L2", "early").key("L")).await.unwrap();
    seen.until(2).await;
    assert_blocked(&lab.inbox).await;

    fault.mend();
    seen.until(5).await;
    assert_eq!(seen.ids(), ["L1", "L2", "K1", "K2", "K3"]);
}

/// Asserts that other keys pass `dead` and its followers, that it is shown, and that they go on after `release`.
async fn assert_only_its_key_waits(lab: &Lab, mailbox: &Mailbox, seen: &Seen, crowd: usize, release: Action) {
    const OTHERS: usize = 100;
    const RESUMED: usize = 20;
    lab.submit((0..OTHERS).map(|n| lab.message(format!("other {n}")).key(n % 20))).await;
    assert!(seen.until(OTHERS).await.iter().all(|message| message.id.starts_with("other")));

    assert_eq!(lab.stats(mailbox).await.blocked_keys, 1);
    let blocked = BlockedKey { key: "K".into(), blocker: "dead".into(), followers: crowd as u64 };
    assert_eq!(lab.store.overview(mailbox, 10).await.unwrap().blocked_keys, [blocked]);
    let last = lab.record(mailbox, &(crowd - 1).to_string()).await.unwrap();
    assert_eq!(last.blocker.as_deref(), Some("dead"));

    lab.act(release, mailbox, "dead").await;
    let resumed = seen.until(OTHERS + RESUMED).await.split_off(OTHERS).into_iter().map(|message| message.id);
    let replayed = (release == Action::Replay).then(|| "dead".to_owned());
    let expected = replayed.into_iter().chain((0..).map(|n: usize| n.to_string()));
    assert_eq!(resumed.take(RESUMED).collect::<Vec<_>>(), expected.take(RESUMED).collect::<Vec<_>>());
}

async fn a_crowd_behind_a_dead_message_in_the_outbox_holds_up_no_other_key_and_resumes_at_its_discard(lab: Lab) {
    let usual = match lab.db {
        Db::Sqlite | Db::Postgres => 200_000,
        Db::Redis => 20_000,
        // Paused time stands still until the last follower is through.
        Db::Memory => 500,
    };
    let (seen, crowd) = (Seen::default(), crowd(usual, 200_000));
    let builder = lab.builder().relay_retry(Fixed::new(1, MOMENT));
    let ackord = builder.consume(lab.queue(), seen.handler()).start().await.unwrap();
    ackord.send(lab.event("dead", "unbound").key("K")).await.unwrap();
    lab.until_state(OUTBOX, "dead", State::Dead).await;
    lab.submit((0..crowd).map(|n| lab.message(n).key("K"))).await;

    assert_only_its_key_waits(&lab, OUTBOX, &seen, crowd, Action::Discard).await;
}

async fn followers_of_a_dead_message_in_the_inbox_resume_at_its_replay(lab: Lab) {
    let (seen, crowd) = (Seen::default(), crowd(500, 200_000));
    let (handler, fault) = seen.failing_on("dead");
    lab.arrive([lab.message("dead").key("K")].into_iter().chain((0..crowd).map(|n| lab.message(n).key("K")))).await;
    let _ackord = lab.start(lab.queue().retry(Fixed::new(2, MOMENT)), handler).await;
    lab.until_state(&lab.inbox, "dead", State::Dead).await;
    fault.mend();

    assert_only_its_key_waits(&lab, &lab.inbox, &seen, crowd, Action::Replay).await;
}
