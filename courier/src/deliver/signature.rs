//! The symmetric signature of the Standard Webhooks specification.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// The specification's least size of a key.
const MIN_KEY: usize = 24;
const ADVICE: &str =
    "a signing secret is whsec_ and 24 or more bytes in base64; make one with: echo whsec_$(openssl rand -base64 32)";

/// Signs with each of its keys, so that an endpoint can move from one to the next without a gap.
pub struct Signer(Vec<Hmac<Sha256>>);

impl Signer {
    /// Takes one or more secrets with spaces between them.
    pub fn new(secrets: &str) -> Result<Self, &'static str> {
        let key = |secret: &str| {
            let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok()?;
            Hmac::new_from_slice(&key).ok().filter(|_| key.len() >= MIN_KEY)
        };
        let keys: Option<Vec<_>> = secrets.split_whitespace().map(key).collect();
        keys.filter(|keys| !keys.is_empty()).map(Self).ok_or(ADVICE)
    }

    /// The value of the `webhook-signature` header.
    pub fn sign(&self, id: &str, timestamp: u64, body: &[u8]) -> String {
        let sign = |key: &Hmac<Sha256>| {
            let tag = key.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(body).finalize();
            format!("v1,{}", BASE64_STANDARD.encode(tag.into_bytes()))
        };
        self.0.iter().map(sign).collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::Signer;

    /// The key of the Standard Webhooks test vector.
    const KEY: &str = "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
    const SIGNATURE: &str = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=";

    fn sign(secrets: &str) -> String {
        Signer::new(secrets).unwrap().sign("msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, br#"{"test": 2432232314}"#)
    }

    #[test]
    fn the_published_test_vector_comes_out() {
        assert_eq!(sign(&format!("whsec_{KEY}")), SIGNATURE);
    }

    #[test]
    fn two_secrets_give_two_signatures() {
        let other = "A".repeat(32);
        assert_eq!(sign(&format!("{other} {KEY}")), format!("{} {SIGNATURE}", sign(&other)));
    }
}
