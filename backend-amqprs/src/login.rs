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

/// The class and method ids of `connection`'s methods.
type Method = (u16, u16);
const START_OK: Method = (10, 11);
const TUNE_OK: Method = (10, 31);
const OPEN: Method = (10, 40);
const CLOSE: Method = (10, 50);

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
    let (_version, _properties, offered): ((u8, u8), amqprs::FieldTable, LongStr) =
        amqp_serde::from_bytes(&start).map_err(not_amqp)?;
    if !offered.as_ref().split(' ').any(|offered| offered == mechanism) {
        return Err(Fault::Handshake(format!("the broker offers no {mechanism} login, only {offered}")));
    }

    let capabilities = Headers::from([("authentication_failure_close".into(), true.into())]);
    let properties = wire::table(&[("capabilities".into(), Value::Table(capabilities))].into());
    let response = LongStr::try_from(response).unwrap_or_default();
    let start_ok = (START_OK, properties, wire::short(mechanism), response, wire::short("en_US"));
    write(&mut stream, amqp_serde::to_bytes(&start_ok)).await?;

    let tune: (u16, u32, u16) = amqp_serde::from_bytes(&read(&mut stream).await?).map_err(not_amqp)?;
    write(&mut stream, amqp_serde::to_bytes(&(TUNE_OK, tune))).await?;
    write(&mut stream, amqp_serde::to_bytes(&(OPEN, wire::short(&endpoint.vhost), ShortStr::default(), 0u8))).await?;
    read(&mut stream).await.map(drop)
}

/// Reads the arguments of the next method. A `connection.close` is the fault that is sought.
async fn read(stream: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>, Fault> {
    let (kind, _channel, size) = (stream.read_u8().await?, stream.read_u16().await?, stream.read_u32().await?);
    if kind != METHOD_FRAME || !(4..=MAX_FRAME).contains(&size) {
        return Err(not_amqp("its answer is no method frame"));
    }
    let method = (stream.read_u16().await?, stream.read_u16().await?);
    let mut arguments = vec![0; size as usize - 4];
    stream.read_exact(&mut arguments).await?;
    stream.read_u8().await?;
    if method != CLOSE {
        return Ok(arguments);
    }
    let close: Close = amqp_serde::from_bytes(&arguments).map_err(not_amqp)?;
    Err(Fault::Closed { code: close.reply_code(), text: close.reply_text().clone() })
}

async fn write(stream: &mut (impl AsyncWrite + Unpin), method: amqp_serde::Result<Vec<u8>>) -> Result<(), Fault> {
    let method = method.map_err(not_amqp)?;
    let size = u32::try_from(method.len()).map_err(not_amqp)?.to_be_bytes();
    stream.write_all(&[&[METHOD_FRAME, 0, 0][..], &size, &method, &[FRAME_END]].concat()).await?;
    Ok(stream.flush().await?)
}

fn not_amqp(cause: impl std::fmt::Display) -> Fault {
    Fault::Lost(format!("the server does not speak AMQP 0-9-1: {cause}"))
}
