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

/// The same as one test, for a case that mostly waits.
macro_rules! on_both_clients_at_once {
    ($test:ident) => {
        mod on_both {
            #[tokio::test]
            async fn $test() {
                let on_lapin = super::$test::<ackord_backend_lapin::LapinConnection>();
                let on_amqprs = super::$test::<ackord_backend_amqprs::AmqprsConnection>();
                crate::support::soon(futures::future::join(on_lapin, on_amqprs)).await;
            }
        }
    };
}

// Tests start in the order of their names, and the one in `alarm` takes longest.
mod alarm;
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
