//! Replay and discard.

use crate::site::{PATIENCE, Site, TOKEN, doomed, inbox, memory, order};
use ackord::core::Cause;
use ackord::core::lifecycle::{Next, Step, arrive_dead};
use ackord::core::store::{Arrival, Change};
use ackord::{Mailbox, State};
use ackord_testkit::eventually;
use std::time::Duration;

const MAILBOX: &str = "mailbox?mailbox=inbox:dispatch";

#[tokio::test]
async fn replaying_a_group_takes_exactly_the_messages_with_its_error() {
    let site = Site::with([doomed("a", "timeout"), doomed("b", "timeout at the bank"), doomed("c", "timeout")]).await;
    site.dispatch.repair();
    let mailbox = site.get(MAILBOX).await;
    let question = site.get(&mailbox.link("replay?mailbox=inbox%3Adispatch&error=timeout")).await;
    site.post(&question.says(&["Replay 2 dead messages?"]).form()).await;
    eventually("both are handled", PATIENCE, async || site.dispatch.handled().len() == 2).await;
    assert_eq!(site.state("b").await, Some(State::Dead));
}

#[tokio::test]
async fn discarding_a_group_spares_what_arrived_after_the_question() {
    let site = Site::with([doomed("a", "no rider"), doomed("b", "no address")]).await;
    let question = site.get(&site.get(MAILBOX).await.link("discard")).await;
    question.says(&["Discard 2 dead messages?", "This cannot be undone"]);
    site.send([doomed("late", "no rider")]).await;
    site.post(&question.form()).await.says(&["Discarded 2 messages", "Dead now: 1 such message"]);
    assert_eq!(
        [site.state("a").await, site.state("b").await, site.state("late").await],
        [None, None, Some(State::Dead)]
    );
}

#[tokio::test]
async fn a_group_of_many_pages_is_worked_through_to_its_end() {
    let site = Site::of(memory().start().await.unwrap(), TOKEN).await;
    let dead =
        |number| Arrival { message: order(format!("{number}")), dead: Some(arrive_dead(Cause::Broker, "expired")) };
    site.ackord.store().store(&inbox(), &Vec::from_iter((0..1234).map(dead)), None).await.unwrap();
    let question = site.get("replay?mailbox=inbox:dispatch").await;
    site.post(&question.form()).await.says(&["Replayed 1,234 messages", "No such message is dead now"]);
}

#[tokio::test]
async fn discarding_a_message_lets_its_key_go_on() {
    let site = Site::with([doomed("first", "no rider").key("k"), order("second").key("k")]).await;
    site.post("discard?mailbox=inbox:dispatch&id=first").await.says(&["Discarded first"]);
    site.settle().await;
    assert_eq!(site.dispatch.handled(), ["second"]);
    assert_eq!(site.post("replay?mailbox=inbox:dispatch&id=first").await.status, 404);
}

#[tokio::test]
async fn a_message_that_is_not_dead_is_left_alone() {
    let site = Site::with([order("fine")]).await;
    for verb in ["replay", "discard"] {
        let reply = site.post(&format!("{verb}?mailbox=inbox:dispatch&id=fine")).await;
        assert_eq!(reply.says(&["Nothing was changed"]).status, 409);
    }
    assert_eq!(site.state("fine").await, Some(State::Confirmed));
}

#[tokio::test]
async fn a_replay_that_may_repeat_a_message_has_to_be_forced() {
    let retention = Duration::from_millis(100);
    let site = Site::of(memory().relay(false).retention(retention).start().await.unwrap(), TOKEN).await;
    let mut progress = arrive_dead(Cause::Failed, "no confirm");
    progress.detail.doubtful = true;
    let dead = ["a", "b"].map(|id| Arrival { message: order(id), dead: Some(progress.clone()) });
    site.ackord.store().store(&Mailbox::Outbox, &dead, None).await.unwrap();
    tokio::time::sleep(retention).await;

    let one = site.post("replay?mailbox=outbox&id=a").await;
    assert_eq!(one.says(&["Force the replay of this message?", "handled twice"]).status, 409);
    site.post(&one.form()).await.says(&["It is being tried again"]);

    let group = site.post("replay?mailbox=outbox").await;
    group.says(&["Replayed 0 messages", "has to be forced: 1"]);
    site.post(&site.get(&group.link("force=true")).await.form()).await.says(&["Replayed 1 message"]);
}

#[tokio::test]
async fn a_discard_asks_again_if_an_older_message_has_died_since_the_question() {
    for group in ["discard?mailbox=inbox:dispatch", "discard?mailbox=inbox:dispatch&error=expired"] {
        let site = Site::of(memory().start().await.unwrap(), TOKEN).await;
        let (store, death) = (site.ackord.store(), arrive_dead(Cause::Broker, "expired"));
        let arrivals = [("a", true), ("unseen", false), ("b", true)]
            .map(|(id, is_dead)| Arrival { message: order(id), dead: is_dead.then(|| death.clone()) });
        store.store(&inbox(), &arrivals, None).await.unwrap();
        let question = site.get(group).await;
        question.says(&["Discard 2 dead messages?"]);

        let token = store.peek(&inbox(), &["unseen"]).await.unwrap()[0].as_ref().unwrap().token;
        let die = Change::new(token, Step { progress: death, next: Next::Never, record: true });
        assert_eq!(store.settle(&inbox(), &[die]).await.unwrap(), [true]);
        let again = site.post(&question.form()).await;
        assert_eq!(again.says(&["Discard 3 dead messages?", "Nothing was discarded"]).status, 409);
        assert_eq!(site.state("unseen").await, Some(State::Dead));
        site.post(&again.form()).await.says(&["Discarded 3 messages"]);
    }
}
