//! What a child writes: its output, and the answers that it gives apart from that.

use std::io::{self, PipeReader, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::signals::await_readable;

/// How long output is awaited after the exit, for a command that ends in `&` or a slow `tee`.
pub(super) const LINGER: Duration = Duration::from_millis(100);

/// For a child that does not read.
const SEND_LIMIT: Duration = Duration::from_secs(30);

/// `None` once every writer has closed it.
pub(super) struct Output(pub Option<PipeReader>);

impl Output {
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.0.as_ref().map(AsFd::as_fd)
    }

    /// All that has been written so far, however long the sink takes.
    pub fn read_pending(&mut self, sink: &mut dyn FnMut(&[u8])) {
        let mut unread = self.0.as_ref().and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok()).unwrap_or(0);
        while unread > 0 && self.0.is_some() {
            unread = unread.saturating_sub(self.read([None; 3], Some(Duration::ZERO), sink).max(1) as u64);
        }
    }

    /// After the exit.
    pub fn drain(&mut self, sink: &mut dyn FnMut(&[u8])) {
        self.read_pending(sink);
        let end = Instant::now() + LINGER;
        while let (Some(left), Some(_)) = (end.checked_duration_since(Instant::now()), &self.0) {
            self.read([None; 3], Some(left), sink);
        }
    }

    /// Waits for output or for any of `others`, and returns how many bytes it passed on.
    pub fn read(
        &mut self,
        others: [Option<BorrowedFd>; 3],
        limit: Option<Duration>,
        sink: &mut dyn FnMut(&[u8]),
    ) -> usize {
        let [readable, ..] = await_readable([self.descriptor(), others[0], others[1], others[2]], limit);
        let Some(pipe) = self.0.as_mut().filter(|_| readable) else { return 0 };
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        match rustix::io::read(pipe, &mut buffer) {
            Ok((bytes @ [_, ..], _)) => {
                sink(bytes);
                return bytes.len();
            }
            Err(rustix::io::Errno::INTR) => {}
            _ => self.0 = None,
        }
        0
    }
}

/// Where a child answers, and the most bytes that it may.
#[derive(Clone, Copy)]
pub enum AnswerStream {
    /// Once, by all of its standard output.
    Stdout(usize),
    /// By a line for each line that it is sent. Its standard input is a socket.
    Stdin(usize),
}

pub struct Answers {
    pub(super) source: Output,
    /// Only of [`AnswerStream::Stdin`].
    socket: Option<UnixStream>,
    bytes: Vec<u8>,
    limit: usize,
}

impl Answers {
    pub(super) fn on_pipe(pipe: PipeReader, limit: usize) -> Self {
        Self { source: Output(Some(pipe)), socket: None, bytes: Vec::new(), limit }
    }

    /// And the child's end.
    pub(super) fn on_socket(limit: usize) -> io::Result<(Self, OwnedFd)> {
        let (socket, childs) = UnixStream::pair()?;
        socket.set_write_timeout(Some(SEND_LIMIT))?;
        let reader = OwnedFd::from(socket.try_clone()?).into();
        Ok((Self { socket: Some(socket), ..Self::on_pipe(reader, limit) }, childs.into()))
    }

    pub(super) fn read(&mut self) {
        self.source.read([None; 3], Some(Duration::ZERO), &mut |bytes| self.bytes.extend(bytes));
        self.source.0.take_if(|_| self.bytes.len() > self.limit);
    }

    /// After the exit.
    pub(super) fn drain(&mut self) {
        let keep = &mut |bytes: &[u8]| {
            if self.bytes.len() <= self.limit {
                self.bytes.extend(bytes);
            }
        };
        // Its commands inherit the socket, and have nothing to say on it.
        if self.socket.is_some() { self.source.read_pending(keep) } else { self.source.drain(keep) }
    }

    pub fn has_line(&self) -> bool {
        self.socket.is_some() && self.bytes.ends_with(b"\n")
    }

    pub fn is_too_long(&self) -> bool {
        self.bytes.len() > self.limit
    }

    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }

    /// A child that cannot be written to has ended or hangs, which the wait for its answer shows.
    pub fn send(&mut self, line: &str) {
        if let Some(socket) = &mut self.socket {
            let _ = socket.write_all(format!("{line}\n").as_bytes());
        }
    }

    /// The child then reads end-of-file.
    pub fn stop_sending(&mut self) {
        if let Some(socket) = self.socket.take() {
            let _ = socket.shutdown(Shutdown::Write);
        }
    }
}
