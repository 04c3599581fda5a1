//! Both clients against real RabbitMQ. Each test is written once, and runs on each.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

/// Makes a test on each client of each `async fn name<C: Connection>()`.
macro_rules! on_both_clients {
    ($($test:ident),* $(,)?) => {
        on_both_clients!(@on on_lapin, ackord_backend_lapin::LapinConnection, $($test)*);
        on_both_clients!(@on on_amqprs, ackord_backend_amqprs::AmqprsConnection, $($test)*);
    };
    (@on $module:ident, $client:ty, $($test:ident)*) => {
        mod $module {$(
            #[tokio::test]
            async fn $test() {
                crate::support::soon(super::$test::<$client>()).await;
            }
        )*}
    };
}

mod conformance;
mod connecting;
mod dead_letters;
mod deadlines;
mod outages;
mod publishing;
mod raw;
mod support;
mod topology;
mod urls;
mod wire;
