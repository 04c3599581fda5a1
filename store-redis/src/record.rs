//! Reads the records that `lua/shared/record.lua` writes. Bytes after the known fields are left for newer formats.

use crate::errors::damaged;
use ackord_core::message::Parts;
use ackord_core::store::{Entry, Moment, Summary, Token};
use ackord_core::{Detail, Error, Message, Progress, State, Timestamp};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Open,
    Finished,
    /// Finished, and its body has been pruned.
    Bodiless,
    Discarded,
}

pub(crate) struct Row {
    pub token: Token,
    pub phase: Phase,
    /// When it is due, if it is open; otherwise when it was closed.
    pub time: Option<Timestamp>,
    pub leased: bool,
    pub created: Timestamp,
    pub key: Option<String>,
    pub id: String,
    pub topic: String,
    pub progress: Progress,
}

impl Row {
    pub fn decode(raw: &[u8]) -> Result<Self, Error> {
        Reader(raw).row().ok_or_else(damaged)
    }

    pub fn entry(self) -> Entry {
        Entry { token: self.token, progress: self.progress, leased: self.leased }
    }

    pub fn summary(self) -> Summary {
        let Self { token, id, topic, key, created, progress, .. } = self;
        Summary { seq: token.seq, id, topic, key, created, progress }
    }
}

/// How scripts return whole messages: their records, their envelopes and their bodies.
pub(crate) type Columns = (Vec<Vec<u8>>, Vec<Option<String>>, Vec<Option<Vec<u8>>>);

/// A whole message. Its id, topic and key have moved out of `row`.
pub(crate) struct Whole {
    pub row: Row,
    pub message: Message,
    pub damage: Option<String>,
}

pub(crate) fn wholes((records, envelopes, bodies): Columns) -> impl Iterator<Item = Result<Whole, Error>> {
    records.into_iter().zip(envelopes).zip(bodies).map(|((record, envelope), body)| {
        let mut row = Row::decode(&record)?;
        let (message, damage) = Message::from_parts(Parts {
            id: std::mem::take(&mut row.id),
            topic: std::mem::take(&mut row.topic),
            key: row.key.take(),
            envelope: envelope.as_deref(),
            body: body.unwrap_or_default().into(),
        });
        Ok(Whole { row, message, damage })
    })
}

pub(crate) fn moment(raw: &[u8]) -> Result<Moment, Error> {
    let mut reader = Reader(raw);
    let (at, progress) = reader.time().zip(reader.progress()).ok_or_else(damaged)?;
    Ok(Moment { at, progress })
}

pub(crate) fn timestamp(micros: i64) -> Result<Timestamp, Error> {
    Timestamp::from_microsecond(micros).map_err(|_| damaged())
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn number(&mut self) -> Option<i64> {
        Some(f64::from_le_bytes(self.array()?) as i64)
    }

    fn time(&mut self) -> Option<Timestamp> {
        timestamp(self.number()?).ok()
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_le_bytes(self.array()?) as usize;
        self.0.split_off(..length)
    }

    fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    fn progress(&mut self) -> Option<Progress> {
        let [state, _holds_key, has_error] = self.array()?;
        let error = self.text()?;
        Some(Progress {
            state: *State::ALL.get(usize::from(state).checked_sub(1)?)?,
            error: (has_error == 1).then(|| error.into()),
            attempts: self.number()?.try_into().ok()?,
            detail: Detail::decode(Some(self.text()?).filter(|text| !text.is_empty())),
        })
    }

    fn row(&mut self) -> Option<Row> {
        let seq = i64::from_str_radix(str::from_utf8(&self.array::<14>()?).ok()?, 16).ok()?;
        let phase = match self.array()? {
            [0 | 1] => Phase::Open,
            [2] => Phase::Finished,
            [3] => Phase::Bodiless,
            [4] => Phase::Discarded,
            _ => return None,
        };
        let token = Token { seq, version: self.number()? };
        let time = Some(self.time()?).filter(|time| *time != Timestamp::UNIX_EPOCH);
        let leased = self.number()? != 0;
        let created = self.time()?;
        let (_since, _moments) = (self.number()?, self.number()?);
        let key = self.text()?.get(1..).map(Into::into);
        let mut content = Reader(self.bytes()?);
        let (_size, id, topic) = (content.number()?, content.text()?.into(), content.text()?.into());
        Some(Row { token, phase, time, leased, created, key, id, topic, progress: self.progress()? })
    }
}
