use ackord::core::{Progress, broker::Outcome, lifecycle::Next};
use ackord::{Mailbox, State};
use std::{fmt, time::Duration};

/// Something that really happened. Text in `id` is a message's id.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// A step of the schedule began, or a host went down.
    Note(String),
    /// The engine did what it never may, as seen on the spot.
    Misconduct(String),
    Stored {
        mailbox: Mailbox,
        id: String,
        key: Option<String>,
        dead: bool,
    },
    Claimed {
        mailbox: Mailbox,
        id: String,
        version: i64,
        abandoned: bool,
    },
    Stepped {
        mailbox: Mailbox,
        id: String,
        version: i64,
        progress: Progress,
        next: Next,
    },
    /// A publish reached the broker, which gave this outcome. The publisher may never hear it.
    Published {
        id: String,
        topic: String,
        outcome: Outcome,
    },
    Acked {
        queue: String,
        id: String,
    },
    Purged {
        queue: String,
        id: String,
    },
    DeadLettered {
        queue: String,
        id: String,
    },
    Started {
        consumer: String,
        id: String,
    },
    Ended {
        consumer: String,
        id: String,
    },
    /// A plain handler's work was done, or a transactional one's was committed.
    Effect {
        consumer: String,
        id: String,
    },
    Announced {
        mailbox: Mailbox,
        id: String,
        alert_id: String,
    },
}

/// Every event, with its time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Journal(pub Vec<(Duration, Event)>);

impl Journal {
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.0.iter().map(|(_, event)| event)
    }

    pub fn count(&self, is_wanted: impl Fn(&Event) -> bool) -> usize {
        self.events().filter(|event| is_wanted(event)).count()
    }

    /// Each death by a step, with its progress.
    pub fn deaths(&self) -> impl Iterator<Item = (&Mailbox, &str, &Progress)> {
        self.events().filter_map(|event| match event {
            Event::Stepped { mailbox, id, progress, next: Next::Never, .. } if progress.state == State::Dead => {
                Some((mailbox, id.as_str(), progress))
            }
            _ => None,
        })
    }
}

impl fmt::Display for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(at, event)| {
            write!(f, "{:>9.3} ", at.as_secs_f64())?;
            match event {
                Event::Stepped { mailbox, id, version, progress, next } => {
                    let Progress { state, attempts, error, detail } = progress;
                    let (error, detail) = (error.as_deref().unwrap_or(""), detail.encode().unwrap_or_default());
                    writeln!(f, "Stepped {mailbox} {id} v{version}: {state} {attempts} {next:?} {detail} {error}")
                }
                event => writeln!(f, "{event:?}"),
            }
        })
    }
}
