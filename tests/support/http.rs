//! A scripted HTTP server on loopback that records what it is asked.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct HttpRequest {
    pub method: String,
    /// With the query.
    pub path: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl HttpRequest {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).expect("the request body is not JSON")
    }

    fn read(stream: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let mut head = reader.by_ref().lines().map_while(Result::ok);
        let first = head.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut words = first.split(' ').map(String::from);
        let (method, path) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
        let headers: BTreeMap<_, _> = head
            .map_while(|line| {
                let (name, value) = line.split_once(':')?;
                Some((name.to_lowercase(), value.trim().to_owned()))
            })
            .collect();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        let body = io::read_to_string(reader.take(length))?;
        Ok(Self { method, path, headers, body })
    }
}

/// A response, sent piece by piece. The body ends when the connection closes.
#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: String,
    steps: Vec<Step>,
}

#[derive(Clone)]
enum Step {
    Send(Vec<u8>),
    Pause(Duration),
    Stall,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self { status, headers: String::new(), steps: Vec::new() }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::status(status).header("content-type", "application/json").send(body.to_string())
    }

    /// An event stream with one `data:` line for each item.
    pub fn sse(events: impl IntoIterator<Item: Display>) -> Self {
        let stream = Self::status(200).header("content-type", "text/event-stream");
        events.into_iter().fold(stream, Self::event)
    }

    pub fn header(mut self, name: &str, value: impl Display) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn event(self, data: impl Display) -> Self {
        self.send(format!("data: {data}\n\n"))
    }

    pub fn send(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.then(Step::Send(bytes.into()))
    }

    pub fn pause(self, time: Duration) -> Self {
        self.then(Step::Pause(time))
    }

    /// Says nothing more until the client hangs up.
    pub fn stall(self) -> Self {
        self.then(Step::Stall)
    }

    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    fn write(&self, mut stream: &TcpStream) -> io::Result<()> {
        let Self { status, headers, steps } = self;
        let head = format!("HTTP/1.1 {status} Scripted\r\n{headers}connection: close\r\n\r\n");
        stream.set_nodelay(true)?;
        stream.write_all(head.as_bytes())?;
        for step in steps {
            match step {
                Step::Send(bytes) => stream.write_all(bytes)?,
                Step::Pause(time) => thread::sleep(*time),
                Step::Stall => _ = io::copy(&mut stream, &mut io::sink())?,
            }
        }
        Ok(())
    }
}

pub struct HttpServer {
    address: SocketAddr,
    log: Arc<Log>,
}

#[derive(Default)]
struct Log {
    requests: Mutex<Vec<HttpRequest>>,
    stopped: AtomicBool,
}

impl HttpServer {
    /// Gives the replies in order, and the last one from then on.
    pub fn replying(replies: impl Into<Vec<Reply>>) -> Self {
        let (replies, served) = (replies.into(), AtomicUsize::new(0));
        Self::with(move |_| {
            replies[served.fetch_add(1, Ordering::SeqCst).min(replies.len() - 1)].clone()
        })
    }

    pub fn with(script: impl Fn(&HttpRequest) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), log: Arc::default() };
        let (script, log) = (Arc::new(script), server.log.clone());
        thread::spawn(move || {
            let wanted = |_: &TcpStream| !log.stopped.load(Ordering::SeqCst);
            for stream in listener.incoming().flatten().take_while(wanted) {
                let (script, log) = (script.clone(), log.clone());
                thread::spawn(move || {
                    let request = HttpRequest::read(&stream)?;
                    log.requests.lock().unwrap().push(request.clone());
                    script(&request).write(&stream)
                });
            }
        });
        server
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> Vec<HttpRequest> {
        self.log.requests.lock().unwrap().clone()
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        self.log.stopped.store(true, Ordering::SeqCst);
        // Wakes the listener.
        let _ = TcpStream::connect(self.address);
    }
}

/// A loopback port that refuses connections. It is the near end of a live connection, so the
/// system gives it to nobody else.
pub struct ClosedPort {
    near: TcpStream,
    _far: TcpStream,
}

impl ClosedPort {
    pub fn reserve() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        Self { near, _far: listener.accept().unwrap().0 }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.near.local_addr().unwrap())
    }
}
