//! The TLS client settings that ackord's network backends share. Verification is always on.

use ackord_core::Error;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use rustls;

/// The PEM files of a TLS connection.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsFiles {
    /// The only authorities to trust. Without it, the system's are trusted.
    pub ca: Option<PathBuf>,
    /// The client's certificate chain.
    pub cert: Option<PathBuf>,
    /// The private key of `cert`.
    pub key: Option<PathBuf>,
}

impl TlsFiles {
    /// Reads the files.
    ///
    /// The crypto provider is named here because rustls panics when a program links none or two and sets no default.
    pub fn client_config(&self) -> Result<ClientConfig, Error> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with nothing but a C compiler")]
        let provider = rustls::crypto::ring::default_provider();
        let builder = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::config("cannot set up TLS").because(error))?
            .with_root_certificates(self.roots()?);
        match (&self.cert, &self.key) {
            (None, None) => Ok(builder.with_no_client_auth()),
            (Some(cert), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key).map_err(|error| {
                    Error::config(format!("cannot read a private key from {}", key.display())).because(error)
                })?;
                builder
                    .with_client_auth_cert(certificates(cert)?, key)
                    .map_err(|error| Error::config("cannot use the client certificate").because(error))
            }
            _ => Err(Error::config("a client certificate and its key must be given together")),
        }
    }

    fn roots(&self) -> Result<RootCertStore, Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca {
            Some(ca) => certificates(ca)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        Ok(roots)
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let unreadable = || Error::config(format!("cannot read a PEM certificate from {}", path.display()));
    let found: Vec<_> =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|error| unreadable().because(error))?;
    if found.is_empty() { Err(unreadable()) } else { Ok(found) }
}
