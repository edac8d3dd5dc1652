//! A stream that gives a request little time, and the pause between requests a lot.
//!
//! hyper has one timeout for both. A short one would close idle connections under the API server, which does not
//! retry a review; a long one would let stalled clients pile up.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, Sleep, sleep_until},
};

/// From a request's first byte, or from the handshake, to the reply.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the API server's 90 seconds, so that it is the one to close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// A request is being read, or its response written.
    Request,
    /// The last response has been written, and the next request has not begun.
    Idle,
}

impl Phase {
    fn timeout(self) -> Duration {
        match self {
            Self::Request => REQUEST_TIMEOUT,
            Self::Idle => IDLE_TIMEOUT,
        }
    }
}

/// A stream whose reads and writes fail with `TimedOut` once its current phase has lasted too long.
pub struct Deadline<S> {
    stream: S,
    phase: Phase,
    /// When the current phase times out.
    deadline: Instant,
    /// Wakes the task to check `deadline`. It fires within [`REQUEST_TIMEOUT`], so a new phase need not reset it.
    timer: Pin<Box<Sleep>>,
}

impl<S> Deadline<S> {
    pub fn new(stream: S) -> Self {
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        Self { stream, phase: Phase::Request, deadline, timer: Box::pin(sleep_until(deadline)) }
    }

    fn enter(&mut self, phase: Phase) {
        if self.phase != phase {
            self.phase = phase;
            self.deadline = Instant::now() + phase.timeout();
        }
    }

    /// Passes `poll` on, unless it is still pending at the deadline.
    fn or_timeout<T>(&mut self, poll: Poll<io::Result<T>>, cx: &mut Context<'_>) -> Poll<io::Result<T>> {
        if poll.is_ready() {
            return poll;
        }
        while self.timer.as_mut().poll(cx).is_ready() {
            if self.deadline <= self.timer.deadline() {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            let next_check = self.deadline.min(Instant::now() + REQUEST_TIMEOUT);
            self.timer.as_mut().reset(next_check);
        }
        Poll::Pending
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Deadline<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.stream).poll_read(cx, buf);
        if poll.is_ready() {
            self.enter(Phase::Request);
        }
        self.or_timeout(poll, cx)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Deadline<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.stream).poll_write(cx, buf);
        if poll.is_ready() {
            self.enter(Phase::Idle);
        } else {
            // A client that does not read its response gets no more time than one that does not send its request.
            self.enter(Phase::Request);
        }
        self.or_timeout(poll, cx)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.stream).poll_flush(cx);
        self.or_timeout(poll, cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.stream).poll_shutdown(cx);
        self.or_timeout(poll, cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_pause_may_be_long_but_a_request_may_not() {
        for (next_request, timeout) in [(&b""[..], IDLE_TIMEOUT), (b"PO", REQUEST_TIMEOUT)] {
            let (mut client, server) = duplex(64);
            let mut server = Deadline::new(server);
            server.write_all(b"reply").await.unwrap();
            client.write_all(next_request).await.unwrap();
            let started = Instant::now();
            let error = server.read_to_end(&mut Vec::new()).await.unwrap_err();
            assert_eq!((error.kind(), started.elapsed()), (io::ErrorKind::TimedOut, timeout));
        }
    }
}
