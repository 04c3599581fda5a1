//! The operator's web page for ackord, as an axum router: what is stalled, what has died and why, and the buttons to
//! replay or discard it. It runs no script and loads nothing from elsewhere.
//!
//! ```
//! # use ackord::{Ackord, LocalBroker, testing::MemoryStore};
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), ackord::Error> {
//! # let ackord = Ackord::builder(MemoryStore::new(), LocalBroker::new()).start().await?;
//! # let admin_token = String::from("a long random string");
//! let dashboard = ackord_dashboard::router(ackord.clone(), admin_token.into());
//! let app: axum::Router = axum::Router::new().nest_service("/ops", dashboard);
//! # Ok(()) }
//! ```

mod guard;
mod jobs;
mod link;
mod page;
mod pages;
mod selection;
mod session;
mod stall;
mod survey;
mod text;
mod token;
mod widgets;

pub use token::TokenCheck;

use ackord::{Ackord, admin::Action, core::SecretString};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{get, post};
use pages::{act, job, list, login, mailbox, message, overview, search};
use std::sync::Arc;

/// The only body that is ever read is the login form's.
const MAX_BODY: usize = 4096;

/// What every request can reach.
struct Dashboard {
    ackord: Ackord,
    gate: session::Gate,
    jobs: jobs::Jobs,
}

type Shared = axum::extract::State<Arc<Dashboard>>;

/// The dashboard's routes, to serve as they are, to merge, or to nest under any path.
///
/// Every page needs `admin_token`, as a bearer token or typed into the login form. An empty one admits nobody.
///
/// axum's `nest_service` answers at the path both with and without a trailing slash; its `nest` answers at the one that
/// it was given.
pub fn router(ackord: Ackord, admin_token: SecretString) -> Router {
    let gate = session::Gate::new(admin_token, ackord.store().identity());
    let dashboard = Arc::new(Dashboard { ackord, gate, jobs: jobs::Jobs::default() });
    Router::new()
        .route("/", get(overview::show))
        .route("/overview", get(overview::show))
        .route("/mailbox", get(mailbox::show))
        .route("/messages", get(list::show))
        .route("/message", get(message::show))
        .route("/search", get(search::show))
        .route("/replay", act::route(Action::Replay))
        .route("/discard", act::route(Action::Discard))
        .route("/job", get(job::show))
        .route("/logout", post(login::log_out))
        .route_layer(from_fn_with_state(dashboard.clone(), guard::admit))
        .route("/login", get(login::show).post(login::log_in))
        .route("/style.css", get(([(CONTENT_TYPE, "text/css; charset=utf-8")], include_str!("style.css"))))
        .route_layer(DefaultBodyLimit::max(MAX_BODY))
        .route_layer(from_fn(guard::screen))
        .with_state(dashboard)
}
