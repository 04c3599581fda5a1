//! What the broker said about one call's publishes, and what that proves.

use crate::Fault;
use ackord_core::Message;
use ackord_core::broker::Outcome;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::ops::RangeInclusive;

/// The confirms and returns of one call, which has a channel to itself.
///
/// RabbitMQ acks a message that it returns, and a return has no sequence number. So an ack alone proves nothing: a
/// return is matched by the id in it, and no outcome is decided until the call has ended.
#[derive(Debug)]
pub struct Ledger(Mutex<Entries>);

/// A confirm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// `basic.ack`.
    Ack,
    /// `basic.nack`.
    Nack,
}

#[derive(Debug)]
struct Entries {
    answers: Vec<Option<Answer>>,
    unanswered: usize,
    /// The broker's reasons, by message id.
    returns: HashMap<String, String>,
}

/// How a call ended.
pub(crate) enum Ending {
    /// The client reported all that it had received, and perhaps a fault.
    Reported(Result<(), Fault>),
    /// The call was given up, for this reason, long after its last confirm. Every confirm that came has been read.
    Stalled(String),
    /// The call was given up, for this reason. The client may hold returns that were never read.
    Abandoned(String),
}

impl Ledger {
    pub(crate) fn new(messages: usize) -> Self {
        Self(Mutex::new(Entries { answers: vec![None; messages], unanswered: messages, returns: HashMap::new() }))
    }

    /// Enters a confirm for the messages at these positions in the call. One that has an answer keeps it.
    pub fn answer(&self, positions: RangeInclusive<usize>, answer: Answer) {
        let Entries { answers, unanswered, .. } = &mut *self.0.lock();
        for open in answers.get_mut(positions).into_iter().flatten().filter(|entry| entry.is_none()) {
            *open = Some(answer);
            *unanswered -= 1;
        }
    }

    /// Enters a return, by the `message_id` in it.
    pub fn returned(&self, id: Option<&str>, code: u16, text: &str) {
        self.0.lock().returns.insert(id.unwrap_or_default().into(), format!("{code} {text}"));
    }

    /// How many messages still await their confirm.
    pub fn unanswered(&self) -> usize {
        self.0.lock().unanswered
    }

    pub(crate) fn outcomes(self, messages: &[&Message], ending: Ending) -> Vec<Outcome> {
        let Entries { answers, unanswered, returns } = self.0.into_inner();
        // lapin hands each return to whichever confirm comes next. So while a confirm is missing, the return of an
        // acked message may be missing with it, unless every confirm that did come was read and carried none.
        let no_return_is_missing = unanswered == 0 || (!matches!(ending, Ending::Abandoned(_)) && returns.is_empty());
        let unproven = match ending {
            Ending::Reported(Ok(())) => Outcome::Unknown("the broker sent no confirm".into()),
            Ending::Reported(Err(fault)) if fault.is_refusal() => Outcome::Suspect(fault.to_string()),
            Ending::Reported(Err(fault)) => Outcome::Unknown(format!("the connection to RabbitMQ failed: {fault}")),
            Ending::Stalled(reason) | Ending::Abandoned(reason) => Outcome::Unknown(reason),
        };
        let decide = |(message, answer): (&&Message, _)| match (returns.get(&message.id), answer) {
            (Some(reason), _) => Outcome::Refused(format!("{reason}: {}", no_route(message))),
            (None, Some(Answer::Ack)) if no_return_is_missing => Outcome::Confirmed,
            (None, Some(Answer::Nack)) => Outcome::Unknown("the broker nacked it: a queue is full or failing".into()),
            (None, _) => unproven.clone(),
        };
        messages.iter().zip(answers).map(decide).collect()
    }
}

fn no_route(message: &Message) -> String {
    match &message.exchange {
        Some(exchange) => format!("no queue is bound to the exchange {exchange:?} for the topic {:?}", message.topic),
        None => format!("no queue is named {:?}", message.topic),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Outcome::{Confirmed, Refused, Suspect, Unknown};

    /// The outcomes of the messages a, b and c.
    fn outcomes(ledger: Ledger, ending: Ending) -> Vec<Outcome> {
        let messages = ["a", "b", "c"].map(|id| Message::with_id(id, "topic", ""));
        ledger.outcomes(&messages.each_ref(), ending)
    }

    fn two_of_three_acked() -> Ledger {
        let ledger = Ledger::new(3);
        ledger.answer(0..=1, Answer::Ack);
        ledger
    }

    fn refusal() -> Ending {
        Ending::Reported(Err(Fault::Closed { code: 404, text: "NOT_FOUND".into() }))
    }

    #[test]
    fn a_multiple_ack_overrides_neither_a_nack_nor_a_return() {
        let ledger = Ledger::new(3);
        ledger.answer(0..=0, Answer::Nack);
        ledger.returned(Some("b"), 312, "NO_ROUTE");
        ledger.answer(0..=2, Answer::Ack);
        assert!(matches!(outcomes(ledger, Ending::Reported(Ok(())))[..], [Unknown(_), Refused(_), Confirmed]));
    }

    #[test]
    fn acks_before_a_closed_channel_count_if_nothing_was_returned() {
        assert!(matches!(outcomes(two_of_three_acked(), refusal())[..], [Confirmed, Confirmed, Suspect(_)]));
    }

    #[test]
    fn acks_beside_a_queue_that_never_confirms_count_if_nothing_was_returned() {
        let stalled = || Ending::Stalled("late".into());
        assert!(matches!(outcomes(two_of_three_acked(), stalled())[..], [Confirmed, Confirmed, Unknown(_)]));
        let ledger = two_of_three_acked();
        ledger.returned(Some("a"), 312, "NO_ROUTE");
        assert!(matches!(outcomes(ledger, stalled())[..], [Refused(_), Unknown(_), Unknown(_)]));
    }

    #[test]
    fn an_ack_does_not_count_while_its_return_may_be_unread() {
        let ledger = two_of_three_acked();
        ledger.returned(Some("a"), 312, "NO_ROUTE");
        assert!(matches!(outcomes(ledger, refusal())[..], [Refused(_), Suspect(_), Suspect(_)]));
        let abandoned = outcomes(two_of_three_acked(), Ending::Abandoned("late".into()));
        assert!(matches!(abandoned[..], [Unknown(_), Unknown(_), Unknown(_)]));
    }
}
