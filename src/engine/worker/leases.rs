//! The leases that a worker holds.

use ackord_core::store::{Claimed, Token};
use std::{collections::BTreeMap, time::Duration};
use tokio::time::Instant;

pub(super) struct Leases {
    length: Duration,
    held: BTreeMap<i64, Held>,
    bytes: usize,
}

struct Held {
    token: Token,
    since: Instant,
    /// When the lease was last asked for. The store cannot have started it any earlier.
    renewed: Instant,
    bytes: usize,
    /// A later claim of the same message, which waits until this one is dealt with.
    successor: Option<Box<(Claimed, Instant)>>,
}

impl Leases {
    pub fn new(length: Duration) -> Self {
        Self { length, held: BTreeMap::new(), bytes: 0 }
    }

    pub fn len(&self) -> usize {
        self.held.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes a claim on, and gives it back unless the message is already in hand.
    ///
    /// A lease can run out under a worker that is still at it, as when the store was down. If nobody else has
    /// touched the message since, the work goes on under the new token and is not done twice.
    pub fn take(&mut self, claimed: Claimed, asked: Instant) -> Option<Claimed> {
        let token = claimed.token;
        match self.held.get_mut(&token.seq) {
            Some(held) if claimed.abandoned && token.version == held.token.version + 1 => {
                (held.token, held.renewed) = (token, asked);
            }
            Some(held) if token.version > held.token.version => held.successor = Some(Box::new((claimed, asked))),
            Some(_) => {}
            None => {
                let bytes = claimed.message.size();
                self.bytes += bytes;
                self.held
                    .insert(token.seq, Held { token, since: Instant::now(), renewed: asked, bytes, successor: None });
                return Some(claimed);
            }
        }
        None
    }

    /// Lets go of a message, and returns the claim that was waiting for that, if any.
    pub fn end(&mut self, seq: i64) -> Option<(Claimed, Instant)> {
        let held = self.held.remove(&seq)?;
        self.bytes -= held.bytes;
        held.successor.map(|successor| *successor)
    }

    /// The newest token for the message that `token` names.
    pub fn current(&self, token: Token) -> Token {
        self.held.get(&token.seq).map_or(token, |held| held.token)
    }

    pub fn held_for(&self, seq: i64) -> Duration {
        self.held.get(&seq).map(|held| held.since.elapsed()).unwrap_or_default()
    }

    /// Whether the lease surely has time left. After a pause it may be another's, and must be renewed first.
    pub fn is_live(&self, seq: i64, now: Instant) -> bool {
        self.held.get(&seq).is_some_and(|held| now < held.renewed + self.length)
    }

    /// How often to look for leases to renew.
    pub fn interval(&self) -> Duration {
        self.length / 5
    }

    pub fn ageing(&self, now: Instant) -> Vec<Token> {
        self.held.values().filter(|held| now >= held.renewed + self.interval()).map(|held| held.token).collect()
    }

    pub fn renewed(&mut self, token: Token, asked: Instant) {
        if let Some(held) = self.held.get_mut(&token.seq).filter(|held| held.token == token) {
            held.renewed = held.renewed.max(asked);
        }
    }
}
