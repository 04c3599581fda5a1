//! Packs arrivals, tokens and changes for the scripts, each into one argument that Lua's `struct` reads in one call.
//!
//! Numbers are little-endian doubles, which is what Lua has. Text follows its length, in four bytes.

use crate::script::Call;
use ackord_core::lifecycle::Next;
use ackord_core::store::{Change, Token};
use ackord_core::{Message, Progress, State};
use std::time::Duration;

/// The largest whole number that a double is sure to hold.
pub(crate) const MAX_EXACT: i64 = 1 << 53;

/// Microseconds, rounded up, and at most a century so that their sum with the time is exact in Lua.
pub(crate) fn micros(duration: Duration) -> u64 {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
    duration.min(CENTURY).as_nanos().div_ceil(1000) as u64
}

/// A state's place in [`State::ALL`], from 1 as Lua counts.
pub(crate) fn state_number(state: State) -> u8 {
    State::ALL.into_iter().take_while(|other| *other != state).count() as u8 + 1
}

/// Optional text is empty for `None`, and otherwise follows one byte, so that empty text is still something.
pub(crate) fn tagged(text: Option<&str>) -> String {
    text.map(|text| ["=", text].concat()).unwrap_or_default()
}

struct Packed(Vec<u8>);

impl Packed {
    fn new() -> Self {
        Self(Vec::with_capacity(128))
    }

    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn number(self, number: f64) -> Self {
        self.bytes(&number.to_le_bytes())
    }

    fn text(self, text: impl AsRef<[u8]>) -> Self {
        let text = text.as_ref();
        self.bytes(&(text.len() as u32).to_le_bytes()).bytes(text)
    }

    fn token(self, token: Token) -> Self {
        self.bytes(format!("{:014x}", token.seq.clamp(0, MAX_EXACT)).as_bytes()).number(token.version as f64)
    }

    fn progress(self, progress: &Progress) -> Self {
        self.bytes(&[state_number(progress.state), progress.holds_key().into(), progress.error.is_some().into()])
            .text(progress.error.as_deref().unwrap_or_default())
            .number(progress.attempts.into())
            .text(progress.detail.encode().unwrap_or_default())
    }
}

impl Call {
    /// Three arguments: what goes in the record, the envelope, and the body.
    pub fn arrival(&mut self, message: &Message, delay: Option<Duration>, dead: Option<&Progress>) -> &mut Self {
        let content = Packed::new().number(message.body.len() as f64).text(&message.id).text(&message.topic);
        let packed = Packed::new()
            .bytes(&[dead.is_some().into()])
            .number(delay.map_or(0, micros) as f64)
            .text(tagged(message.key.as_deref()))
            .text(content.0)
            .progress(dead.unwrap_or(&Progress::default()));
        self.arg(packed.0).optional(message.envelope()).arg(&*message.body)
    }

    pub fn token(&mut self, token: Token) -> &mut Self {
        self.arg(Packed::new().token(token).0)
    }

    pub fn change(&mut self, Change { token, step, .. }: &Change) -> &mut Self {
        let (next, delay) = match step.next {
            Next::Keep => (0, 0),
            Next::After(delay) => (1, micros(delay)),
            Next::AsBefore => (2, 0),
            Next::Never => (3, 0),
            Next::Finish => (4, 0),
            Next::Remember => (5, 0),
            Next::Forget => (6, 0),
        };
        let packed = Packed::new().token(*token).bytes(&[next]).number(delay as f64).bytes(&[step.record.into()]);
        self.arg(packed.progress(&step.progress).0)
    }
}
