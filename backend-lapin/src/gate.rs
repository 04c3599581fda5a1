//! A stream that lapin cannot read while the backlog is full.

use ackord_amqp::Backlog;
use async_compat::Compat;
use async_rs::traits::{Reactor, RuntimeKit};
use async_rs::util::{DummyIO, RuntimeParts};
use async_rs::{Runtime, Tokio};
use futures::{AsyncRead, AsyncWrite, Stream};
use lapin::AsyncTcpStream;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};
use tokio::net::TcpStream;

/// lapin gives a connection up when it has read nothing for two heartbeats. It writes at least twice in each, so while
/// the backlog is full, each write lets one byte through. That is why this goes around TLS, which yields only whole
/// records.
pub(crate) struct Gate {
    stream: AsyncTcpStream<Compat<TcpStream>>,
    backlog: Backlog,
    has_written: bool,
    reader: Option<Waker>,
}

impl Gate {
    pub(crate) fn new(stream: AsyncTcpStream<Compat<TcpStream>>, backlog: Backlog) -> Self {
        Self { stream, backlog, has_written: false, reader: None }
    }

    fn writing(&mut self) -> Pin<&mut impl AsyncWrite> {
        self.has_written = true;
        self.reader.take().into_iter().for_each(Waker::wake);
        Pin::new(&mut self.stream)
    }
}

impl AsyncRead for Gate {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let allowed = match self.backlog.poll_room(context) {
            Poll::Ready(()) => buffer.len(),
            Poll::Pending if self.has_written => buffer.len().min(1),
            Poll::Pending => {
                self.reader = Some(context.waker().clone());
                return Poll::Pending;
            }
        };
        let read = ready!(Pin::new(&mut self.stream).poll_read(context, &mut buffer[..allowed]))?;
        self.has_written = false;
        self.backlog.add(read);
        Poll::Ready(Ok(read))
    }
}

impl AsyncWrite for Gate {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.writing().poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.writing().poll_write_vectored(context, slices)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_close(context)
    }
}

/// The current tokio runtime. lapin takes the type of its stream from its runtime, and this one's is a [`Gate`].
pub(crate) fn runtime() -> Runtime<impl RuntimeKit<TcpStream = Gate> + Clone + Send + Sync + 'static> {
    Runtime::new(RuntimeParts::new(Tokio::current(), Timers(Tokio::current())))
}

/// It opens no sockets, since lapin is handed one.
#[derive(Clone, Debug)]
struct Timers(Tokio);

impl Reactor for Timers {
    type TcpStream = Gate;
    type Sleep = <Tokio as Reactor>::Sleep;

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.0.sleep(duration)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    fn register<H>(&self, _: H) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        Err::<DummyIO, _>(io::ErrorKind::Unsupported.into())
    }

    fn tcp_connect_addr(&self, _: SocketAddr) -> impl Future<Output = io::Result<Gate>> + Send + 'static {
        std::future::ready(Err(io::ErrorKind::Unsupported.into()))
    }
}
