use crate::engine::connection::Connection;
use crate::engine::worker::{Pace, Verdict, Work};
use crate::{Message, async_trait};
use ackord_core::receipt::{Receipt, Route};
use ackord_core::store::Claimed;
use std::{collections::BTreeMap, sync::Arc};

/// Receipts are merged up to this size, which is well within what any broker takes.
const MERGED_BYTES: usize = 128 * 1024;

/// A message that carries `receipts` along `route`.
pub(in crate::engine) fn message(id: String, route: &Route, receipts: &[Receipt]) -> Message {
    let body = serde_json::to_vec(receipts).unwrap_or_default();
    let mut message = Message::with_id(id, &route.topic, body).content_type("application/json");
    message.exchange = route.exchange.clone();
    message
}

/// Publishes the receipts that consumers owe, merged into few messages.
pub(in crate::engine) struct Outgoing {
    pub connection: Arc<Connection>,
}

#[derive(Default)]
struct Bundle {
    members: Vec<usize>,
    receipts: Vec<Receipt>,
    bytes: usize,
}

#[async_trait]
impl Work for Outgoing {
    /// One batch at a time keeps receipts in order, so that the sender does not take a late one for a loss.
    fn pace(&self) -> Pace {
        Pace::fixed(1000, 1)
    }

    async fn ready(&self) {
        self.connection.ready().await;
    }

    async fn attempt(&self, batch: &mut [Claimed]) -> Vec<Verdict> {
        let mut routes = BTreeMap::<Route, Vec<Bundle>>::new();
        for (index, Claimed { message, .. }) in batch.iter().enumerate() {
            let bundles =
                routes.entry(Route { exchange: message.exchange.clone(), topic: message.topic.clone() }).or_default();
            let mut bundle = bundles.pop_if(|last| last.bytes + message.body.len() <= MERGED_BYTES).unwrap_or_default();
            bundle.members.push(index);
            bundle.receipts.extend(serde_json::from_slice::<Vec<Receipt>>(&message.body).unwrap_or_default());
            bundle.bytes += message.body.len();
            bundles.push(bundle);
        }
        let bundles: Vec<_> =
            routes.iter().flat_map(|(route, bundles)| bundles.iter().map(move |bundle| (route, bundle))).collect();
        // The id follows from the members, so a bundle that is sent again with more in it is not taken for a repeat.
        let id = |bundle: &Bundle| {
            crate::engine::sha256_hex(
                &bundle.members.iter().map(|&index| batch[index].message.id.as_str()).collect::<String>(),
            )
        };
        let messages: Vec<_> =
            bundles.iter().map(|(route, bundle)| message(id(bundle), route, &bundle.receipts)).collect();
        let published = self.connection.publish(&messages.iter().collect::<Vec<_>>()).await;
        let mut verdicts = vec![Verdict::Released; batch.len()];
        for ((_, bundle), verdict) in bundles.iter().zip(published) {
            bundle.members.iter().for_each(|&index| verdicts[index] = verdict.clone());
        }
        verdicts
    }
}
