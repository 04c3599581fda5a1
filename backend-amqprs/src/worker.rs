//! A runtime for each connection.
//!
//! amqprs gives no way to close a socket but a handshake, its tasks panic if a call is cancelled, and its handles
//! panic if dropped outside a runtime. On a runtime of their own, calls always run to their end, and stopping the
//! runtime ends every task and closes the socket.

use ackord_amqp::Fault;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};

/// amqprs decodes headers by recursion with no limit, and one frame can nest 26,000 deep. Only the pages that are
/// touched take memory.
const STACK: usize = 128 * 1024 * 1024;

pub(crate) struct Worker {
    runtime: Mutex<Option<Runtime>>,
    pub(crate) handle: Handle,
}

impl Worker {
    pub(crate) fn start() -> Result<Self, Fault> {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).thread_name("amqprs").thread_stack_size(STACK).enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Mutex::new(Some(runtime)) })
    }

    pub(crate) fn stop(&self) {
        if let Some(runtime) = self.runtime.lock().take() {
            runtime.shutdown_background();
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop();
    }
}

/// An amqprs handle, which is called and dropped on its connection's runtime.
pub(crate) struct Bound<T> {
    /// Taken only to drop it.
    value: Option<T>,
    runtime: Handle,
}

impl<T: Clone> Bound<T> {
    /// Binds `value` to the runtime that this is called on.
    pub(crate) fn here(value: T) -> Self {
        Self { value: Some(value), runtime: Handle::current() }
    }

    pub(crate) fn get(&self) -> Result<&T, Fault> {
        self.value.as_ref().ok_or_else(stopped)
    }

    /// Runs `call` to its end, even if the caller stops waiting.
    pub(crate) async fn call<F>(&self, call: impl FnOnce(T) -> F) -> Result<F::Output, Fault>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let task = {
            // A runtime that has stopped drops the task right here, and the handle with it.
            let _context = self.runtime.enter();
            self.runtime.spawn(call(self.get()?.clone()))
        };
        task.await.map_err(|_| stopped())
    }
}

impl<T> Drop for Bound<T> {
    fn drop(&mut self) {
        let _context = self.runtime.enter();
        self.value = None;
    }
}

pub(crate) fn stopped() -> Fault {
    Fault::Lost("the connection is closed".into())
}
