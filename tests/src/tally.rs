//! The checker. It knows nothing of ackord, and reads only the business tables.

use crate::Books;
use std::collections::HashMap;
use std::fmt;

/// How the dispatches compare with the orders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Orders that were committed.
    pub orders: usize,
    /// Dispatches.
    pub dispatches: usize,
    /// Orders with no dispatch.
    pub lost: usize,
    /// Dispatches beyond an order's first.
    pub doubled: usize,
    /// Dispatches that came after that of a later order of the same customer.
    pub misordered: usize,
    /// Dispatches of an order that was never committed.
    pub phantom: usize,
}

impl Tally {
    /// Reads the orders from `shop`, and the dispatches from `dispatch`.
    pub async fn read(shop: &Books, dispatch: &Books) -> anyhow::Result<Self> {
        Ok(Self::of(shop.rows("SELECT id, customer FROM orders").await?, &dispatch.dispatches().await?))
    }

    /// Compares orders, each a number and a customer, with dispatches in the order of their writing.
    pub fn of(orders: impl IntoIterator<Item = [i64; 2]>, dispatches: &[i64]) -> Self {
        let mut orders: HashMap<_, _> = orders.into_iter().map(|[id, customer]| (id, (customer, false))).collect();
        let mut tally = Self { orders: orders.len(), dispatches: dispatches.len(), ..Self::default() };
        let mut latest = HashMap::new();
        for &id in dispatches {
            let Some((customer, is_dispatched)) = orders.get_mut(&id) else {
                tally.phantom += 1;
                continue;
            };
            tally.doubled += usize::from(std::mem::replace(is_dispatched, true));
            let latest = latest.entry(*customer).or_insert(id);
            tally.misordered += usize::from(id < *latest);
            *latest = id.max(*latest);
        }
        Self { lost: orders.values().filter(|(_, is_dispatched)| !is_dispatched).count(), ..tally }
    }

    /// Whether each order has one dispatch, in its turn, and there are no others.
    pub fn is_right(&self) -> bool {
        self.lost + self.doubled + self.misordered + self.phantom == 0
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { orders, dispatches, lost, doubled, misordered, phantom } = self;
        write!(f, "{orders} committed orders, {dispatches} dispatches: ")?;
        write!(f, "{lost} lost, {doubled} doubled, {misordered} misordered, {phantom} with no committed order")
    }
}
