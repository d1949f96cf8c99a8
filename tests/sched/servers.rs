//! Servers that tests start on loopback.

use std::collections::{BTreeSet, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use serde_json::Value;

use crate::world::eventually;

#[derive(Clone, Debug)]
pub struct Request {
    /// "GET /path"
    pub target: String,
    pub headers: String,
    pub body: String,
    pub at: Instant,
}

/// Answers as [`HttpServer::answer_next`] says, or else 500 under /broken, never under /silent, once
/// released under /held, and otherwise 200.
#[derive(Clone, Default)]
pub struct HttpServer {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    released: Arc<OnceLock<()>>,
    answers: Arc<Mutex<VecDeque<String>>>,
}

impl HttpServer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, ..Self::default() };
        let own = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let own = own.clone();
                std::thread::spawn(move || while own.answer_request(&stream).is_some() {});
            }
        });
        server
    }

    /// `head` is a status, and any headers after `\r\n`.
    pub fn answer_next(&self, head: &str, body: &str) {
        self.answers.lock().unwrap().push_back(answer(head, body));
    }

    pub fn release(&self) {
        self.released.get_or_init(|| ());
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn targets(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.target).collect()
    }

    /// What each `alert_webhook` request said: "healthy" or "unhealthy".
    pub fn alerts(&self) -> Vec<String> {
        let word = |body: Value| if body["healthy"] == true { "healthy" } else { "unhealthy" }.to_owned();
        self.bodies().into_iter().map(word).collect()
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.requests().iter().map(|request| request.body.parse().unwrap()).collect()
    }

    #[track_caller]
    pub fn await_alerts(&self, expected: &[&str]) {
        eventually(|| self.alerts() == expected, || format!("not {expected:?}: {:#?}", self.bodies()));
    }

    #[track_caller]
    pub fn await_requests(&self, count: usize) -> Vec<Request> {
        eventually(|| self.requests().len() >= count, || format!("only {:?}", self.targets()));
        self.requests()
    }

    fn answer_request(&self, mut stream: &TcpStream) -> Option<()> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map_while(Result::ok);
        let target = lines.next()?.rsplit_once(' ')?.0.to_owned();
        let headers = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n").to_lowercase();
        let length = headers.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let stays_open = !headers.contains("connection: close");
        let mut body = vec![0; length.unwrap_or(0)];
        // A sender that is killed before its body is out has sent no request.
        reader.read_exact(&mut body).ok()?;
        self.requests.lock().unwrap().push(Request {
            target: target.clone(),
            headers,
            body: String::from_utf8(body).ok()?,
            at: Instant::now(),
        });
        if target.contains("/held") {
            self.released.wait();
        }
        let usual = || answer(if target.contains("/broken") { "500" } else { "200" }, "");
        let answer = self.answers.lock().unwrap().pop_front().unwrap_or_else(usual);
        if target.contains("/silent") {
            return Some(());
        }
        stream.write_all(answer.as_bytes()).ok().filter(|()| stays_open)
    }
}

fn answer(head: &str, body: &str) -> String {
    let (status, headers) = head.split_at(3);
    format!("HTTP/1.1 {status} X{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

/// A port that was free a moment ago. None is given twice, since a detached supervisor may outlive its
/// test and write its result to the next Redis there.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    loop {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        if GIVEN.lock().unwrap().insert(port) {
            return port;
        }
    }
}

/// Shell text that writes a CA to ca.pem, and a certificate for localhost to cert.pem and key.pem.
pub const MAKE_CERTIFICATE: &str =
    "set -e; new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
    $new -subj /CN=test-ca -keyout ca.key -out ca.pem
    $new -subj /CN=localhost -CA ca.pem -CAkey ca.key -keyout key.pem -out cert.pem \
        -addext subjectAltName=DNS:localhost,IP:127.0.0.1 -addext basicConstraints=CA:FALSE";

#[test]
fn half_a_request_is_no_delivery() {
    let server = HttpServer::start();
    for (body, delivered) in [("", 0), ("{", 0), ("{}", 1)] {
        let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        write!(stream, "POST /hook HTTP/1.1\r\nContent-Length: 2\r\n\r\n{body}").unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
        assert_eq!(server.requests().len(), delivered, "{body}");
    }
}
