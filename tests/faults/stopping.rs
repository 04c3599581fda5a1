//! SIGTERM, with 2 s of grace. No lease runs out in these, so the next start has only what was handed back.

use crate::pair::Pair;
use crate::stage::*;
use ackord::State;
use ackord_tests::{Event, Mishap::*, Moment::*, Role, Trap};
use std::time::Duration;

const GRACE: Duration = Duration::from_secs(2);
/// The grace, and room for a busy machine. All that these stops could wrongly wait for takes longer.
const PROMPT: Duration = Duration::from_millis(4500);
const FOR_EVER: Option<Duration> = Some(Duration::from_secs(3600));

pub async fn a_back_off_does_not_delay_a_stop(pair: Pair) {
    let stage = Stage::new(pair).await;
    let role = Role { retry: Some((2, Duration::from_secs(6))), lease: FOR_EVER, ..stage.consumer() };
    let mut first = start(Role { traps: vec![Trap(1, Before, Fail)], ..role.clone() }).await;
    stage.publish(1..=1).await;
    stage.reaches(1, State::Returned).await;
    let took = stop(&mut first).await;
    assert!(took < PROMPT, "{took:?}");

    let _next = start(role).await;
    stage.publish(2..=2).await;
    stage.expect_once(1..=2).await;
}

pub async fn a_hung_handler_is_handed_back(pair: Pair) {
    let stage = Stage::new(pair).await;
    let role = Role { retry: ONE_ATTEMPT, lease: FOR_EVER, ..stage.consumer() };
    let mut first = start(Role { traps: vec![Trap(1, stage.last_safe_moment(), Hold)], ..role.clone() }).await;
    stage.publish(1..=1).await;
    says(&first, Event::Holding(1)).await;
    let took = stop(&mut first).await;
    assert!((GRACE..PROMPT).contains(&took), "{took:?}");

    let _next = start(role).await;
    stage.publish(2..=2).await;
    stage.expect_once(1..=2).await;
}

pub async fn a_first_connect_does_not_delay_a_stop(pair: Pair) {
    let (stage, proxy) = Stage::with_proxy(pair).await;
    let role = Role { retry: ONE_ATTEMPT, lease: FOR_EVER, ..stage.both() };
    stage.submit(1..=10).await;
    // A broker that has been stopped refuses; one that has been frozen says nothing.
    for is_frozen in [false, true] {
        proxy.refuse(!is_frozen);
        proxy.swallow(is_frozen);
        let took = stop(&mut start(role.clone()).await).await;
        assert!(took < PROMPT, "{took:?}");
    }
    proxy.swallow(false);
    let _next = start(role).await;
    stage.expect_once(1..=10).await;
}
