//! A TCP proxy that breaks connections on demand.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use url::Url;

/// A loopback proxy before a test server. It has its own thread, so it works while a test blocks.
#[derive(Debug)]
pub struct Proxy {
    url: Url,
    faults: Arc<Faults>,
    runtime: Option<Runtime>,
}

#[derive(Debug, Default)]
struct Faults {
    cut: Notify,
    swallow: AtomicBool,
    refuse: AtomicBool,
    accepted: AtomicUsize,
    open: AtomicUsize,
}

impl Proxy {
    /// Starts a proxy to the host and port of this URL.
    pub fn to(url: impl AsRef<str>) -> Self {
        let mut url = Url::parse(url.as_ref()).expect("a URL with one host");
        let upstream = format!("{}:{}", url.host_str().expect("a host"), url.port().expect("a port"));
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();

        let faults = Arc::<Faults>::default();
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
        runtime.spawn(accept(listener, upstream, faults.clone()));
        Self { url, faults, runtime: Some(runtime) }
    }

    /// The server's URL, with the proxy's port.
    pub fn url(&self) -> String {
        self.url.to_string()
    }

    /// The port that it listens on.
    pub fn port(&self) -> u16 {
        self.url.port().expect("a port")
    }

    /// Closes every open connection. New ones still work.
    pub fn cut(&self) {
        self.faults.cut.notify_waiters();
    }

    /// While on, discards all traffic in both directions and hides that a side has closed.
    /// A connection that lost bytes stays silent until it is [cut](Self::cut) or a side closes it
    /// afterwards: passing on the rest would corrupt the stream, which TCP never does.
    pub fn swallow(&self, on: bool) {
        self.faults.swallow.store(on, SeqCst);
    }

    /// While on, closes each new connection at once. Open ones still work.
    pub fn refuse(&self, on: bool) {
        self.faults.refuse.store(on, SeqCst);
    }

    /// How many connections clients have made, refused ones included.
    pub fn accepted(&self) -> usize {
        self.faults.accepted.load(SeqCst)
    }

    /// How many connections are open.
    pub fn open(&self) -> usize {
        self.faults.open.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // A plain drop blocks, which is forbidden inside the test's own runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

async fn accept(listener: std::net::TcpListener, upstream: String, faults: Arc<Faults>) {
    let listener = TcpListener::from_std(listener).unwrap();
    while let Ok((client, _)) = listener.accept().await {
        faults.accepted.fetch_add(1, SeqCst);
        let (upstream, faults) = (upstream.clone(), faults.clone());
        tokio::spawn(async move {
            // Listens for a cut first, so that `refuse(true)` and then `cut()` miss no connection.
            let cut = faults.cut.notified();
            if faults.refuse.load(SeqCst) {
                return;
            }
            faults.open.fetch_add(1, SeqCst);
            tokio::select! {
                biased;
                () = cut => {}
                _ = relay(client, &upstream, &faults) => {}
            }
            faults.open.fetch_sub(1, SeqCst);
        });
    }
}

async fn relay(mut client: TcpStream, upstream: &str, faults: &Faults) -> io::Result<()> {
    let mut server = TcpStream::connect(upstream).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let lossy = AtomicBool::new(false);
    tokio::try_join!(pump(from_client, to_server, faults, &lossy), pump(from_server, to_client, faults, &lossy))?;
    Ok(())
}

/// Copies one direction. An error closes the connection; `Ok` leaves the other direction open.
async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    faults: &Faults,
    lossy: &AtomicBool,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let read = from.read(&mut buffer).await.unwrap_or(0);
        match (read, faults.swallow.load(SeqCst)) {
            (0, true) => return Ok(()),
            (0, false) => return Err(io::ErrorKind::UnexpectedEof.into()),
            (_, true) => lossy.store(true, SeqCst),
            (_, false) if lossy.load(SeqCst) => {}
            (_, false) => to.write_all(&buffer[..read]).await?,
        }
    }
}
