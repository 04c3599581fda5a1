//! Plain handlers.

use crate::{Failure, Handler, Input, async_trait};
use ackord_core::handler::{Handled, Job, Shape};
use std::{marker::PhantomData, sync::Arc};

/// What [`Builder::consume`](crate::Builder::consume) takes: a store's transactional handler, or a plain one.
///
/// A plain handler is an async function, or a closure that can be cloned, from an [`Input`] to
/// `Result<(), Failure>`. It runs at least once for each id, and again only after a failure or a crash.
/// By default 32 run at once.
#[diagnostic::on_unimplemented(
    note = "a plain handler is `async fn(I) -> Result<(), ackord::Failure>`, where `I` is `Json<T>`, `Message` or a tuple",
    note = "a closure must be `Clone`, name its argument's type, and have a `Send` future"
)]
pub trait IntoHandler<Kind> {
    /// Erases the handler's type.
    fn into_handler(self) -> Arc<dyn Handler>;
}

impl<H: Handler> IntoHandler<()> for H {
    fn into_handler(self) -> Arc<dyn Handler> {
        Arc::new(self)
    }
}

impl IntoHandler<Self> for Arc<dyn Handler> {
    fn into_handler(self) -> Arc<dyn Handler> {
        self
    }
}

impl<I, F, Fut> IntoHandler<(I,)> for F
where
    I: Input,
    F: FnOnce(I) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<(), Failure>> + Send,
{
    fn into_handler(self) -> Arc<dyn Handler> {
        Arc::new(Plain(self, PhantomData))
    }
}

struct Plain<F, I>(F, PhantomData<fn(I)>);

#[async_trait]
impl<I, F, Fut> Handler for Plain<F, I>
where
    I: Input,
    F: FnOnce(I) -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output = Result<(), Failure>> + Send,
{
    fn shape(&self) -> Shape {
        Shape { batch: 1, concurrency: 32, max_concurrency: 100_000 }
    }

    async fn handle(&self, job: Job<'_>) -> Result<Handled, Failure> {
        for input in job.inputs()? {
            self.0.clone()(input).await?;
        }
        Ok(Handled::Done)
    }
}
