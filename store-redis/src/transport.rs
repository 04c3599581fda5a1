//! The byte stream to the server: TCP, perhaps under TLS.

use ackord_core::Error;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
#[cfg(feature = "tls")]
use {
    ackord_tls::{TlsFiles, rustls},
    rustls::pki_types::ServerName,
    tokio_rustls::TlsConnector,
};

pub(crate) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub(crate) struct Transport {
    host: String,
    port: u16,
    #[cfg(feature = "tls")]
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

impl Transport {
    pub fn new(host: &str, port: u16) -> Self {
        Self {
            host: host.into(),
            port,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    /// Takes the paths of the authorities, the client's certificate and its key.
    #[cfg(feature = "tls")]
    pub fn with_tls(self, files: [Option<String>; 3]) -> Result<Self, Error> {
        let [ca, cert, key] = files.map(|path| path.map(Into::into));
        let config = std::sync::Arc::new(TlsFiles { ca, cert, key }.client_config()?);
        let name = ServerName::try_from(self.host.clone())
            .map_err(|error| Error::config("no certificate can name the Redis URL's host").because(error))?;
        Ok(Self { tls: Some((config.into(), name)), ..self })
    }

    #[cfg(not(feature = "tls"))]
    pub fn with_tls(self, _files: [Option<String>; 3]) -> Result<Self, Error> {
        Err(Error::config("a rediss:// URL needs the Cargo feature `tls`"))
    }

    pub async fn open(&self) -> Result<Box<dyn Stream>, Error> {
        let unreachable = |error: std::io::Error| Error::unavailable("cannot reach Redis").because(error);
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await.map_err(unreachable)?;
        stream.set_nodelay(true).map_err(unreachable)?;
        #[cfg(feature = "tls")]
        if let Some((connector, name)) = &self.tls {
            return match connector.connect(name.clone(), stream).await {
                Ok(stream) => Ok(Box::new(stream)),
                Err(error) if error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()) => {
                    Err(Error::config("TLS with Redis failed; check the host, the port and cacertfile").because(error))
                }
                Err(error) => Err(unreachable(error)),
            };
        }
        Ok(Box::new(stream))
    }
}
