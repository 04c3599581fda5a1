//! Finding out why a login failed.
//!
//! RabbitMQ explains a wrong password only to a client that asks it to, and hangs up on any other. amqprs does not
//! ask, and reduces every other failure to text. To tell a mistake from an outage, the handshake is replayed here.

use crate::wire;
use ackord_amqp::{Endpoint, Fault, Host, Login};
use ackord_core::ExposeSecret;
use ackord_core::message::{Headers, Value};
use amqp_serde::types::{LongStr, ShortStr};
use amqprs::Close;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

/// A class id and a method id.
type Method = [u8; 4];
const START_OK: Method = [0, 10, 0, 11];
const TUNE_OK: Method = [0, 10, 0, 31];
const OPEN: Method = [0, 10, 0, 40];
const CLOSE: Method = [0, 10, 0, 50];

const METHOD_FRAME: u8 = 1;
const FRAME_END: u8 = 0xCE;
/// Far more than any frame of a handshake takes.
const MAX_FRAME: u32 = 64 * 1024;

/// Why a login fails; `None` if it works after all.
pub(crate) async fn refusal(endpoint: &Endpoint, host: &Host) -> Option<Fault> {
    let attempt = async {
        let stream = TcpStream::connect(host.to_string()).await?;
        #[cfg(feature = "tls")]
        if endpoint.tls {
            let name = host.server_name().to_owned().try_into();
            let name = name.map_err(|error| Fault::Handshake(format!("TLS failed: {error}")))?;
            return log_in(connector(endpoint)?.connect(name, stream).await?, endpoint).await;
        }
        log_in(stream, endpoint).await
    };
    attempt.await.err()
}

#[cfg(feature = "tls")]
pub(crate) fn connector(endpoint: &Endpoint) -> Result<tokio_rustls::TlsConnector, Fault> {
    Ok(std::sync::Arc::new(endpoint.tls_config()?).into())
}

async fn log_in(mut stream: impl AsyncRead + AsyncWrite + Unpin, endpoint: &Endpoint) -> Result<(), Fault> {
    let (mechanism, response) = match &endpoint.login {
        Login::Plain { user, password } => ("PLAIN", format!("\0{user}\0{}", password.expose_secret())),
        Login::External => ("EXTERNAL", String::new()),
    };
    stream.write_all(b"AMQP\x00\x00\x09\x01").await?;
    let start = read(&mut stream).await?;
    let offered = String::from_utf8_lossy(mechanisms(&start).unwrap_or_default());
    if !offered.split(' ').any(|offered| offered == mechanism) {
        return Err(Fault::Handshake(format!("the broker offers no {mechanism} login, only {offered:?}")));
    }

    let capabilities = Headers::from([("authentication_failure_close".into(), true.into())]);
    let properties = wire::table(&[("capabilities".into(), Value::Table(capabilities))].into());
    let response = LongStr::try_from(response).unwrap_or_default();
    let start_ok = (properties, wire::short(mechanism), response, wire::short("en_US"));
    write(&mut stream, START_OK, &amqp_serde::to_bytes(&start_ok).map_err(not_amqp)?).await?;

    let tune = read(&mut stream).await?;
    write(&mut stream, TUNE_OK, &tune).await?;
    let open = (wire::short(&endpoint.vhost), ShortStr::default(), 0u8);
    write(&mut stream, OPEN, &amqp_serde::to_bytes(&open).map_err(not_amqp)?).await?;
    read(&mut stream).await.map(drop)
}

/// Reads the arguments of the next method. A `connection.close` is the fault that is sought.
async fn read(stream: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>, Fault> {
    let (kind, _channel, size) = (stream.read_u8().await?, stream.read_u16().await?, stream.read_u32().await?);
    if kind != METHOD_FRAME || !(4..=MAX_FRAME).contains(&size) {
        return Err(not_amqp("its answer is no method frame"));
    }
    let method = stream.read_u32().await?.to_be_bytes();
    let mut arguments = vec![0; size as usize - 4];
    stream.read_exact(&mut arguments).await?;
    stream.read_u8().await?;
    if method != CLOSE {
        return Ok(arguments);
    }
    let close: Close = amqp_serde::from_bytes(&arguments).map_err(not_amqp)?;
    Err(Fault::Closed { code: close.reply_code(), text: close.reply_text().clone() })
}

async fn write(stream: &mut (impl AsyncWrite + Unpin), method: Method, arguments: &[u8]) -> Result<(), Fault> {
    let size = u32::try_from(method.len() + arguments.len()).map_err(not_amqp)?.to_be_bytes();
    stream.write_all(&[&[METHOD_FRAME, 0, 0], &size[..], &method, arguments, &[FRAME_END]].concat()).await?;
    Ok(stream.flush().await?)
}

/// `connection.start` holds two bytes of version, and then, each after its length, a table and the mechanisms.
fn mechanisms(start: &[u8]) -> Option<&[u8]> {
    let (table_size, rest) = start.get(2..)?.split_first_chunk()?;
    let (size, rest) = rest.get(u32::from_be_bytes(*table_size) as usize..)?.split_first_chunk()?;
    rest.get(..u32::from_be_bytes(*size) as usize)
}

fn not_amqp(cause: impl std::fmt::Display) -> Fault {
    Fault::Lost(format!("the server does not speak AMQP 0-9-1: {cause}"))
}
