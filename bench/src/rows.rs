//! What is compared with what.

use crate::cases::{Case, Handling, Load, Via};
use crate::lab::{BrokerKind::*, StoreKind::*};

pub struct Row {
    pub name: String,
    pub case: Case,
    pub basis: Basis,
    pub target: Option<Target>,
}

#[derive(Clone, Copy)]
pub enum Basis {
    /// Another case's rate.
    Rate(Case),
    /// Another case's peak memory.
    Memory(Case),
    /// A limit that the case measures or knows itself, in this unit.
    Own(&'static str),
}

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Row {
    /// The limit comes right before the subject, so that both meet the machine in the same mood.
    pub fn cases(&self) -> Vec<Case> {
        match self.basis {
            Basis::Rate(limit) | Basis::Memory(limit) => vec![limit, self.case],
            Basis::Own(_) => vec![self.case],
        }
    }
}

pub fn all() -> Vec<Row> {
    let mut rows = Vec::new();
    let mut row = |name: String, case, basis, target| rows.push(Row { name, case, basis, target });
    let (at_least, at_most) = (|ratio| Some(Target::AtLeast(ratio)), |ratio| Some(Target::AtMost(ratio)));
    let small = |count| Load { count, size: 256, keys: 0 };
    let backlog = small(100_000);
    let publish = |broker, load| Basis::Rate(Case::BarePublish(broker, load));
    let drain = |store, broker, load| Case::Drain { store, broker, load, finished: 0 };

    for store in [Postgres, Sqlite] {
        for broker in [Lapin, Amqprs] {
            row(
                format!("drain, {store}, {broker}"),
                drain(store, broker, backlog),
                publish(Lapin, backlog),
                at_least(0.8),
            );
        }
        let plain = drain(store, Lapin, backlog);
        let keyed = drain(store, Lapin, Load { keys: 1000, ..backlog });
        row(format!("drain, {store}, 1,000 keys (against none)"), keyed, Basis::Rate(plain), at_least(0.5));
        for (name, count, keys) in [("10 keys", 5000, 10), ("a key each", 100_000, 100_000)] {
            let keyed = drain(store, Lapin, Load { count, keys, ..backlog });
            row(format!("drain, {store}, {name} (against none)"), keyed, Basis::Rate(plain), None);
        }
    }
    let wide = Basis::Rate(Case::WidePublish(backlog));
    row("drain, PostgreSQL, lapin (against 24 channels)".into(), drain(Postgres, Lapin, backlog), wide, None);
    row("drain, Redis, lapin".into(), drain(Redis, Lapin, backlog), publish(Lapin, backlog), None);
    row("drain, SQLite, NATS".into(), drain(Sqlite, Nats, backlog), publish(Nats, backlog), None);

    for store in [Postgres, Sqlite] {
        let each = Basis::Rate(Case::BareInbox(store, small(25_000)));
        let kinds =
            [(Handling::Transactional, 25_000, 1.0), (Handling::Shared, 60_000, 3.5), (Handling::Batch, 100_000, 8.0)];
        for (handling, count, target) in kinds {
            row(
                format!("consume, {store}, {handling}"),
                Case::Consume(store, Lapin, handling, small(count)),
                each,
                at_least(target),
            );
        }
        let batch = |keys| Case::Consume(store, Lapin, Handling::Batch, Load { keys, ..backlog });
        row(format!("consume, {store}, batch, 1,000 keys (against none)"), batch(1000), Basis::Rate(batch(0)), None);
        if store == Postgres {
            row(
                "consume, PostgreSQL, sqlx".into(),
                Case::Consume(store, Lapin, Handling::Sqlx, small(25_000)),
                each,
                None,
            );
        }
    }
    for (store, broker) in [(Postgres, Lapin), (Sqlite, Amqprs), (Redis, Lapin), (Sqlite, Nats)] {
        let bare = Basis::Rate(Case::BareConsume(if broker == Nats { Nats } else { Lapin }, backlog));
        let name = format!("consume, {store}, {broker}, plain (against no store)");
        row(name, Case::Consume(store, broker, Handling::Plain, backlog), bare, None);
    }

    for (store, via) in [(Postgres, Via::Rust), (Postgres, Via::Sql), (Postgres, Via::Sqlx), (Sqlite, Via::Rust)] {
        let case = |with_message| Case::Enqueue { store, via, with_message };
        row(format!("enqueue, {store}, {via}"), case(true), Basis::Rate(case(false)), at_least(0.7));
    }
    for store in [Postgres, Sqlite] {
        let case = |via, with_message| Case::Enqueue { store, via, with_message };
        row(
            format!("enqueue, {store}, {}", Via::Hand),
            case(Via::Hand, true),
            Basis::Rate(case(Via::Rust, false)),
            None,
        );
    }

    for store in [Postgres, Sqlite] {
        row(
            format!("latency p99, {store}, 100 a second"),
            Case::Latency { store, after_quiet: false },
            Basis::Own("ms"),
            at_most(5.0),
        );
        row(
            format!("latency, {store}, after a quiet minute"),
            Case::Latency { store, after_quiet: true },
            Basis::Own("ms"),
            at_most(5.0),
        );
    }
    for store in [Postgres, Sqlite, Redis] {
        row(format!("idle, {store}"), Case::Idle(store), Basis::Own("% of a core"), at_most(0.01));
    }

    for store in [Postgres, Sqlite] {
        let plain = drain(store, Lapin, backlog);
        let aged = Case::Drain { store, broker: Lapin, load: backlog, finished: 1_000_000 };
        for (what, case) in
            [("ten times the backlog", drain(store, Lapin, small(1_000_000))), ("a million finished", aged)]
        {
            row(format!("scale, {store}, {what}"), case, Basis::Rate(plain), at_least(0.8));
            row(format!("scale, {store}, {what}, memory"), case, Basis::Memory(plain), at_most(1.2));
        }
    }

    for (size, load) in [
        ("64 KiB", Load { count: 4000, size: 64 << 10, keys: 0 }),
        ("1 MiB", Load { count: 300, size: 1 << 20, keys: 0 }),
    ] {
        for store in [Postgres, Sqlite] {
            row(format!("{size} bodies, drain, {store}"), drain(store, Lapin, load), publish(Lapin, load), None);
            let bare = Basis::Rate(Case::BareInbox(store, load));
            row(
                format!("{size} bodies, consume, {store} (against storing by hand)"),
                Case::Consume(store, Lapin, Handling::Plain, load),
                bare,
                None,
            );
        }
    }

    row(
        "command, send --file (against bare inserts)".into(),
        Case::SendFile(backlog),
        Basis::Rate(Case::BareInserts(backlog)),
        None,
    );
    row("command, receive".into(), Case::Receive(backlog), Basis::Rate(Case::BareConsume(Lapin, backlog)), None);
    let posts = small(20_000);
    row(
        "HTTP, POST /v1/messages (against an empty endpoint)".into(),
        Case::Post(posts),
        Basis::Rate(Case::BarePost(posts)),
        None,
    );
    row("HTTP, delivery (against bare posts)".into(), Case::Deliver(posts), Basis::Rate(Case::BarePost(posts)), None);
    rows
}
