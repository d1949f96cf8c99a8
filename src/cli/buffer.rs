//! Writes a daemon's log on a thread of its own, so that a reader who stops reading stops no job.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::sys::lock_unpoisoned;

const CAPACITY: usize = 1 << 20;

/// How long a writer waits for room before lines are dropped.
const FULL_WAIT_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Default)]
pub struct LogBuffer {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    texts: VecDeque<(Stream, String)>,
    /// Includes the text that is being written.
    bytes: usize,
    dropped: usize,
}

impl LogBuffer {
    pub fn start() -> io::Result<Arc<Self>> {
        let buffer = Arc::new(Self::default());
        let writer = buffer.clone();
        std::thread::Builder::new().spawn(move || writer.write_for_ever())?;
        Ok(buffer)
    }

    /// Returns how many lines were dropped, once there is room again.
    pub fn send(&self, stream: Stream, text: String) -> usize {
        if text.is_empty() {
            return 0;
        }
        let mut queue = self.wait_while(|queue| queue.bytes > CAPACITY && queue.dropped == 0);
        if queue.bytes > CAPACITY {
            queue.dropped += text.lines().count();
            return 0;
        }
        queue.bytes += text.len();
        queue.texts.push_back((stream, text));
        self.changed.notify_all();
        std::mem::take(&mut queue.dropped)
    }

    pub fn flush(&self) {
        drop(self.wait_while(|queue| queue.bytes > 0));
    }

    fn wait_while(&self, condition: impl FnMut(&mut Queue) -> bool) -> MutexGuard<'_, Queue> {
        self.changed
            .wait_timeout_while(lock_unpoisoned(&self.queue), FULL_WAIT_LIMIT, condition)
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }

    fn write_for_ever(&self) {
        loop {
            let queue = self.changed.wait_while(lock_unpoisoned(&self.queue), |queue| queue.texts.is_empty());
            let Some((stream, text)) = queue.unwrap_or_else(PoisonError::into_inner).texts.pop_front() else {
                continue;
            };
            // A closed log must not stop the jobs.
            let _ = match stream {
                Stream::Out => io::stdout().write_all(text.as_bytes()),
                Stream::Err => io::stderr().write_all(text.as_bytes()),
            };
            lock_unpoisoned(&self.queue).bytes -= text.len();
            self.changed.notify_all();
        }
    }
}
