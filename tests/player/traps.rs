//! Mishaps at chosen points of an attempt.

use crate::say;
use ackord::core::handler::{Handled, Job, Shape};
use ackord::{Failure, Handler, Json, Store, async_trait};
use ackord_tests::{Event, Mishap, Moment, Role, Trap};
use std::sync::Arc;
use tokio::sync::watch;

#[derive(Clone)]
pub struct Traps {
    traps: Arc<[Trap]>,
    released: watch::Receiver<bool>,
    trace: bool,
}

impl Traps {
    pub fn new(role: &Role, released: watch::Receiver<bool>) -> Self {
        Self { traps: role.traps.clone().into(), released, trace: role.trace }
    }

    #[expect(clippy::panic, reason = "it is one of the mishaps")]
    pub async fn spring(&self, number: i64, moment: Moment) -> Result<(), Failure> {
        for Trap(.., mishap) in self.traps.iter().filter(|trap| (trap.0, trap.1) == (number, moment)) {
            match mishap {
                Mishap::Hold => {
                    say(Event::Holding(number));
                    self.released.clone().wait_for(|released| *released).await?;
                }
                Mishap::Fail => return Err("no rider is free".into()),
                Mishap::Panic => panic!("the rider fell off"),
                Mishap::Abort => std::process::abort(),
            }
        }
        Ok(())
    }

    /// Adds the moments that lie outside a handler's own function.
    pub fn around(&self, handler: Arc<dyn Handler>) -> Arc<dyn Handler> {
        if self.trace { Arc::new(Trapped(self.clone(), handler)) } else { handler }
    }
}

struct Trapped(Traps, Arc<dyn Handler>);

#[async_trait]
impl Handler for Trapped {
    fn shape(&self) -> Shape {
        self.1.shape()
    }

    fn store(&self) -> Option<Arc<dyn Store>> {
        self.1.store()
    }

    async fn handle(&self, job: Job<'_>) -> Result<Handled, Failure> {
        let Self(traps, handler) = self;
        let orders: Vec<Json<i64>> = job.inputs()?;
        for &Json(number) in &orders {
            say(Event::Run(number));
            traps.spring(number, Moment::Before).await?;
        }
        let handled = handler.handle(job).await?;
        for Json(number) in orders {
            if handled == Handled::Fenced {
                say(Event::Fenced(number));
            }
            traps.spring(number, Moment::After).await?;
        }
        Ok(handled)
    }
}
