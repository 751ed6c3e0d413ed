//! Connections, and the limits that keep a slow client from holding one.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Semaphore;
use tokio::time::{Sleep, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Further clients wait in the OS's listen backlog.
const MAX_CONNECTIONS: usize = 4_096;
const MAX_HEAD: usize = 64 << 10;

/// How long to discard input before closing. Closing a socket with unread bytes resets it, and the
/// client might then never see its 413.
const LINGER: Duration = Duration::from_secs(2);

pub(super) struct Connections {
    client_timeout: Duration,
    closing: CancellationToken,
    tasks: TaskTracker,
}

/// A socket whose writes time out.
struct Socket<S> {
    stream: S,
    client_timeout: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
    lingering: Option<Pin<Box<Sleep>>>,
}

impl Connections {
    pub(super) fn new(client_timeout: Duration) -> Self {
        Self { client_timeout, closing: CancellationToken::new(), tasks: TaskTracker::new() }
    }

    /// Serves each connection that `next` gives.
    pub(super) async fn accept<S, Accepting>(&self, next: impl Fn() -> Accepting, router: Router)
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
        Accepting: Future<Output = io::Result<S>>,
    {
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(self.client_timeout)
            .max_buf_size(MAX_HEAD);
        while let Ok(place) = room.clone().acquire_owned().await {
            let stream = match next().await {
                Ok(stream) => stream,
                Err(error) => {
                    tracing::warn!(cause = %error, "a connection could not be accepted");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let socket = Socket {
                stream,
                client_timeout: self.client_timeout,
                stalled: None,
                lingering: None,
            };
            let connection = http
                .serve_connection(TokioIo::new(socket), TowerToHyperService::new(router.clone()));
            let closing = self.closing.clone();
            self.tasks.spawn(async move {
                let (mut connection, _place) = (pin!(connection), place);
                if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
                    connection.as_mut().graceful_shutdown();
                    _ = connection.await;
                }
            });
        }
    }

    /// Closes each connection after its current response.
    pub(super) fn stop_reusing(&self) {
        self.closing.cancel();
        self.tasks.close();
    }

    /// Waits briefly for the last responses to be sent.
    pub(super) async fn finish(&self) {
        _ = tokio::time::timeout(LINGER, self.tasks.wait()).await;
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Socket<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Socket<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, client_timeout, stalled, .. } = &mut *self;
        let written = Pin::new(stream).poll_write(context, bytes);
        if written.is_ready() {
            *stalled = None;
            return written;
        }
        ready!(
            stalled.get_or_insert_with(|| Box::pin(sleep(*client_timeout))).as_mut().poll(context)
        );
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { stream, lingering, .. } = &mut *self;
        if lingering.is_none() {
            ready!(Pin::new(&mut *stream).poll_shutdown(context))?;
        }
        let (lingering, mut discarded) =
            (lingering.get_or_insert_with(|| Box::pin(sleep(LINGER))), [0; 16 << 10]);
        while lingering.as_mut().poll(context).is_pending() {
            let mut discarded = ReadBuf::new(&mut discarded);
            if ready!(Pin::new(&mut *stream).poll_read(context, &mut discarded)).is_err()
                || discarded.filled().is_empty()
            {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}
