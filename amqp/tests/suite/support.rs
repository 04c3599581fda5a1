use ackord_amqp::{AmqpBroker, Connection};
use ackord_core::broker::{Broker, Delivery, Limit, Outcome, Publisher, Subscriber, Topology};
use ackord_core::{Error, Message};
use ackord_testkit::{amqp_url, rabbitmqctl, unique};
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use std::sync::LazyLock;
use std::time::Duration;

pub const LIMIT: Duration = Duration::from_secs(90);
pub const ANY: Limit = Limit { messages: usize::MAX, bytes: usize::MAX };

/// Fails a test that hangs.
pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(LIMIT, work).await.expect("the test hung")
}

pub fn broker<C: Connection>(url: &str) -> AmqpBroker<C> {
    AmqpBroker::new(url).unwrap()
}

/// The `host:port` of a URL.
pub fn address(url: &str) -> String {
    url::Url::parse(url).unwrap()[url::Position::BeforeHost..url::Position::AfterPort].to_owned()
}

pub fn existing(name: &str) -> Topology {
    let mut queue = Topology::new(name);
    queue.declare = false;
    queue
}

/// Messages for a queue, with the ids 0, 1, 2 and so on.
pub fn numbered(queue: &str, count: usize) -> Vec<Message> {
    (0..count).map(|number| Message::with_id(number.to_string(), queue, "body")).collect()
}

pub async fn publish(publisher: &dyn Publisher, messages: &[Message]) -> Vec<Outcome> {
    publisher.publish(&messages.iter().collect::<Vec<_>>()).await
}

pub async fn confirm(publisher: &dyn Publisher, messages: &[Message]) {
    assert_eq!(publish(publisher, messages).await, vec![Outcome::Confirmed; messages.len()]);
}

/// Publishes on a new connection, and expects confirms.
pub async fn send(broker: &dyn Broker, messages: &[Message]) {
    confirm(&*broker.publisher().await.unwrap(), messages).await;
}

/// Takes exactly this many deliveries, and acks none.
pub async fn take(subscriber: &mut dyn Subscriber, count: usize) -> Vec<Delivery> {
    let mut taken = Vec::new();
    while taken.len() < count {
        taken.extend(subscriber.next(Limit { messages: count - taken.len(), ..ANY }).await.unwrap());
    }
    taken
}

#[track_caller]
pub fn assert_config<T>(result: Result<T, Error>, cause: &str) {
    let error = result.err().expect("it worked");
    assert!(matches!(error, Error::Config { .. }) && error.to_string().contains(cause), "{error:?}");
    assert!(!format!("{error:?}").contains("s3cret"), "{error:?}");
}

#[track_caller]
pub fn assert_outage<T>(result: Result<T, Error>, cause: &str) {
    let error = result.err().expect("it worked");
    assert!(error.is_outage() && error.to_string().contains(cause), "{error:?}");
}

/// A client that knows nothing of ackord.
pub struct Plain(pub lapin::Channel);

impl Plain {
    pub async fn connect(url: &str) -> Self {
        let connection = lapin::Connection::connect(url, Default::default()).await.unwrap();
        Self(connection.create_channel().await.unwrap())
    }

    /// Declares a durable queue, which is classic unless the arguments say otherwise.
    pub async fn declare(&self, name: &str, arguments: &[(&str, AMQPValue)]) -> lapin::Result<lapin::Queue> {
        let options = QueueDeclareOptions { durable: true, ..Default::default() };
        self.0.queue_declare(name.into(), options, table(arguments)).await
    }

    /// A new classic queue.
    pub async fn queue(&self) -> String {
        let name = unique("amqp");
        self.declare(&name, &[]).await.unwrap();
        name
    }

    /// Waits for a message, and does not ack it.
    pub async fn get(&self, queue: &str) -> lapin::message::Delivery {
        loop {
            if let Some(got) = self.0.basic_get(queue.into(), Default::default()).await.unwrap() {
                return got.delivery;
            }
        }
    }
}

/// A new classic queue on the shared broker.
pub async fn classic_queue() -> String {
    Plain::connect(&amqp_url()).await.queue().await
}

pub fn table(entries: &[(&str, AMQPValue)]) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert((*name).into(), value.clone());
    }
    table
}

pub fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

/// A vhost, and a user whose name and password, like the vhost's, need percent-encoding.
pub struct Tenant {
    /// As that user, who may read queues named `amqp_…`, write to `amq.topic`, and do nothing else.
    pub url: String,
    /// As a user who may do anything.
    pub admin_url: String,
}

pub static TENANT: LazyLock<Tenant> = LazyLock::new(|| {
    let (vhost, user, password) = (unique("shop/é u"), unique("a@b:c"), "s3cret/@:,?#%+ é");
    rabbitmqctl(["add_vhost", &vhost]);
    rabbitmqctl(["add_user", &user, password]);
    rabbitmqctl(["set_permissions", "-p", &vhost, &user, "^$", r"^amq\.topic$", "^amqp_[0-9a-f]+$"]);
    rabbitmqctl(["set_permissions", "-p", &vhost, "guest", ".*", ".*", ".*"]);
    let [vhost, user, password] = [&vhost, &user, password].map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC));
    let address = address(&amqp_url());
    Tenant {
        url: format!("amqp://{user}:{password}@{address}/{vhost}"),
        admin_url: format!("amqp://guest:guest@{address}/{vhost}"),
    }
});
