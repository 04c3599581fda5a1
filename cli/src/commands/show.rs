use crate::Backends;
use crate::options::Which;
use crate::output::{self, text};
use ackord::admin::{Moment, Record};
use ackord::core::Progress;
use ackord::{Mailbox, State, line::Line};
use anyhow::{Result, bail};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Show {
    /// The message's id
    id: String,
    #[command(flatten)]
    which: Which,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Show {
    pub async fn run(self, backends: &Backends) -> Result<()> {
        let (store, mailbox, id) = (backends.existing_store().await?, self.which.mailbox(), self.id);
        let Some(record) = store.get(&mailbox, &id).await? else {
            let hint = if mailbox == Mailbox::Outbox { "; for a received message, add --inbox NAME" } else { "" };
            bail!("{mailbox} holds no message with the id {id:?}{hint}");
        };
        if self.json {
            return output::json_lines([as_json(&mailbox, record)]);
        }
        let blockers: Vec<_> = record.blocker.as_deref().into_iter().collect();
        let blocker = store.peek(&mailbox, &blockers).await?.pop().flatten().map(|entry| entry.progress.state);
        output::lines(as_text(&mailbox, record, blocker))
    }
}

fn as_json(mailbox: &Mailbox, record: Record) -> Value {
    let with_progress = |mut object: Value, progress: &Progress| {
        object["state"] = progress.state.as_str().into();
        object["attempts"] = progress.attempts.into();
        object["last_error"] = progress.error.clone().into();
        object["receipts"] = json!(progress.detail.receipts);
        object
    };
    let history: Vec<_> =
        record.history.iter().map(|moment| with_progress(json!({ "at": moment.at }), &moment.progress)).collect();
    let object = json!({
        "id": record.message.id,
        "mailbox": mailbox,
        "created": record.created,
        "due": record.due,
        "finished": record.finished,
        "blocked_by": record.blocker,
        "history": history,
        "message": Line::from(record.message),
    });
    with_progress(object, &record.progress)
}

fn as_text(mailbox: &Mailbox, record: Record, blocker: Option<State>) -> Vec<String> {
    let Record { mut message, progress, .. } = record;
    let blocked_by = record.blocker.map(|id| match blocker {
        Some(State::Dead) => format!("{id}, which is dead: replay or discard it"),
        _ => format!("{id}, which goes first"),
    });
    let facts = [
        ("id", Some(message.id.clone())),
        ("mailbox", Some(mailbox.to_string())),
        ("state", Some(progress.state.to_string())),
        ("attempts", Some(progress.attempts.to_string())),
        ("last error", progress.error.clone()),
        ("blocked by", blocked_by),
        ("created", Some(text::time(record.created))),
        ("due", record.due.filter(|_| progress.state.is_waiting() && blocker.is_none()).map(text::time)),
        ("finished", record.finished.map(text::time)),
    ];
    let mut rows: Vec<_> = facts.into_iter().filter_map(|(name, fact)| Some([name.into(), fact?])).collect();

    for consumer in std::mem::take(&mut message.expect) {
        let status = progress.detail.receipts.get(&consumer).map_or("not asked yet", |status| status.as_str());
        rows.push(["receipt".into(), format!("{consumer}: {status}")]);
    }
    for (name, value) in std::mem::take(&mut message.headers) {
        rows.push(["header".into(), format!("{name}: {}", plain(&json!(value)))]);
    }
    let line = json!(Line::from(message));
    let mut fields: Vec<_> = line.as_object().into_iter().flatten().filter(|(name, _)| *name != "id").collect();
    fields.sort_by_key(|(name, _)| (name.starts_with("body"), *name != "topic"));
    rows.extend(fields.into_iter().map(|(name, value)| [name.replace('_', " "), plain(value)]));

    let mut lines = text::table(rows);
    if !record.history.is_empty() {
        let head = ["TIME", "STATE", "ATTEMPTS", "DETAIL"].map(Into::into);
        lines.push(String::new());
        lines.extend(text::table(std::iter::once(head).chain(record.history.iter().map(step))));
    }
    lines
}

fn step(Moment { at, progress }: &Moment) -> [String; 4] {
    let receipts = progress.detail.receipts.iter().map(|(consumer, status)| format!("{consumer}: {}", status.as_str()));
    // A message keeps its last error after it has got through.
    let error = progress.error.clone().filter(|_| progress.state != State::Confirmed);
    let detail: Vec<_> = error.into_iter().chain(receipts).collect();
    [text::time(*at), progress.state.to_string(), progress.attempts.to_string(), detail.join("; ")]
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}
