//! Connections, and the limits that keep a slow or greedy client from costing anyone else.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

pub const REQUEST_TIME: Duration = Duration::from_secs(5);

/// Each connection carries one request. This bounds a client that reads its answer slowly.
const CONNECTION_TIME: Duration = Duration::from_secs(60);

const HEADER_BYTES: usize = 32 << 10;

/// Past this the oldest is closed, so idle connections can neither lock others out nor use up the
/// descriptors that jobs need.
const CONNECTIONS: usize = 128;

const WORKERS: usize = 16;

pub fn start(listener: std::net::TcpListener, routes: Router) -> io::Result<()> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(WORKERS).build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    std::thread::Builder::new().spawn(move || runtime.block_on(accept(listener, routes))).map(drop)
}

async fn accept(listener: TcpListener, routes: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIME)
        .max_buf_size(HEADER_BYTES)
        .keep_alive(false)
        .half_close(true);
    let mut open: VecDeque<JoinHandle<_>> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely there is no free descriptor.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() >= CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        let connection =
            http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        open.push_back(tokio::spawn(tokio::time::timeout(CONNECTION_TIME, connection)));
    }
}
