//! The shape of the configuration file.

use super::value::{Binding, Factor, HeaderName, Listen, Name, Origin, Secret, Time};
use serde::Deserialize;
use std::num::NonZeroU32;
use toml::Spanned;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub listen: Option<Listen>,
    pub store: Option<Spanned<Secret>>,
    pub broker: Option<Spanned<Secret>>,
    pub lease: Option<Time>,
    pub retention: Option<Time>,
    pub body_retention: Option<Time>,
    pub grace: Option<Time>,
    pub relay: Option<Relay>,
    pub receipts: Option<Receipts>,
    #[serde(default)]
    pub alerts: Alerts,
    #[serde(default)]
    pub deliver: Vec<Deliver>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [relay] table")]
pub struct Relay {
    pub enabled: Option<bool>,
    #[serde(default)]
    pub retry: Retry,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [receipts] table")]
pub struct Receipts {
    pub resends: Option<u32>,
    pub timeout: Option<Time>,
    pub queue: Option<Spanned<Name>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [alerts] table")]
pub struct Alerts {
    pub webhook: Option<Spanned<Secret>>,
    pub elasticsearch: Option<Elasticsearch>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a url and an index")]
pub struct Elasticsearch {
    pub url: Spanned<Secret>,
    pub index: Spanned<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[deliver]] table, with two brackets")]
pub struct Deliver {
    pub queue: Spanned<Name>,
    pub url: Spanned<Secret>,
    pub consumer: Option<Spanned<Name>>,
    #[serde(default)]
    pub bind: Vec<Spanned<Binding>>,
    #[serde(default)]
    pub existing: bool,
    pub dead_letters_from: Option<Spanned<Name>>,
    pub id_from: Option<Spanned<Origin>>,
    pub key_from: Option<Origin>,
    #[serde(default)]
    pub headers: Vec<HeaderName>,
    #[serde(default)]
    pub retry: Retry,
    pub timeout: Option<Time>,
    pub concurrency: Option<NonZeroU32>,
    pub signing_secret: Option<Spanned<Secret>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { attempts = 3, delay = \"2s\" }")]
pub struct Retry {
    pub attempts: Option<NonZeroU32>,
    pub delay: Option<Time>,
    pub factor: Option<Factor>,
    pub max_delay: Option<Time>,
}
