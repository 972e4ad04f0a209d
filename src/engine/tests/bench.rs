//! An engine whose backend, store and clock are the test's own.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Semaphore, watch};

use crate::catalog::{Catalog, LiveCatalog};
use crate::engine::{Engine, RunHandle};
use crate::run::{Ending, Failure, Outcome, Plan, Request};
use crate::store::{StateFolder, Store};
use crate::transport::{Backend, Control, Limits, Sink};

const MANIFEST: &str = r#"
output = "jsonl"
models."*" = {}
http.url = "http://backend.invalid/"
http.body = { model = "{{model}}", task = "{{prompt}}", history = "{{history}}", session = "{{session}}" }

[rules]
text = { when = "event.text", delta = "{{event.text}}" }
session = { when = "event.session", session = "{{event.session}}" }
usage = { when = "event.tokens", usage = { output_tokens = "{{event.tokens}}" } }
done = { when = "event.done", done = true }
"#;

pub struct Bench {
    pub engine: Engine,
    pub backend: Arc<Scripted>,
    pub folder: TempDir,
    catalog: LiveCatalog,
    now: Arc<Mutex<Timestamp>>,
}

/// Does what its model is called: `ok`, `waits`, `panics`, `sessionless` or an HTTP status.
pub struct Scripted {
    /// The body of each request so far.
    pub calls: watch::Sender<Vec<Value>>,
    /// Each permit lets one that `waits` answer.
    pub go: Semaphore,
}

impl Bench {
    /// It has the providers `a` and `b`, and `unset`, which lacks a variable.
    pub fn new(settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let providers = folder.path().join("config/providers.d");
        fs::create_dir_all(&providers).unwrap();
        for name in ["a.toml", "b.toml"] {
            fs::write(providers.join(name), MANIFEST).unwrap();
        }
        let needs_key = format!("{MANIFEST}[vars]\nkey = {{ env = 'RELAY_TEST_UNSET' }}");
        fs::write(providers.join("unset.toml"), needs_key).unwrap();
        let catalog = LiveCatalog::fixed(load(&folder, settings));
        let backend = Arc::new(Scripted { calls: watch::Sender::default(), go: Semaphore::new(0) });
        let now = Arc::new(Mutex::new(Timestamp::now()));
        let engine = engine(&folder, &catalog, &backend, &now);
        Self { engine, backend, folder, catalog, now }
    }

    /// An engine that shares only files with this one, as another process's would.
    pub fn other_engine(&self) -> Engine {
        engine(&self.folder, &self.catalog, &self.backend, &self.now)
    }

    pub fn reload(&self, settings: &str) {
        self.catalog.replace(load(&self.folder, settings));
    }

    pub fn advance_clock(&self, time: Duration) {
        let mut now = self.now.lock();
        *now = now.checked_add(time).unwrap();
    }

    pub fn request(&self, model: &str) -> Request {
        let (model, workdir) = (Some(model.to_owned()), Some(self.folder.path().to_owned()));
        Request { task: "the task".into(), model, workdir, ..Request::default() }
    }

    pub async fn submit(&self, model: &str) -> RunHandle {
        self.engine.submit(self.request(model)).await
    }

    pub async fn run(&self, request: Request) -> Arc<Outcome> {
        self.engine.submit(request).await.wait().await.unwrap().outcome
    }

    pub async fn until_calls(&self, count: usize) {
        self.backend.calls.subscribe().wait_for(|calls| calls.len() >= count).await.unwrap();
    }

    pub fn models_called(&self) -> Vec<String> {
        let calls = self.backend.calls.borrow();
        calls.iter().map(|body| body["model"].as_str().unwrap().to_owned()).collect()
    }
}

fn load(folder: &TempDir, settings: &str) -> Catalog {
    // With no default, no request can end up at a program that is installed here.
    let settings = format!("default_providers = []\n{settings}");
    fs::write(folder.path().join("config/relay.toml"), settings).unwrap();
    let catalog = Catalog::of_folder(&folder.path().join("config"));
    let errors: Vec<_> = catalog.diagnostics().iter().filter(|it| it.is_error()).collect();
    assert!(errors.is_empty(), "{errors:?}");
    catalog
}

fn engine(
    folder: &TempDir,
    catalog: &LiveCatalog,
    backend: &Arc<Scripted>,
    now: &Arc<Mutex<Timestamp>>,
) -> Engine {
    let (state, now) = (StateFolder::at(folder.path().join("state")), Arc::clone(now));
    let store = Store::with(Some(state), None, move || *now.lock());
    Engine::with(catalog.clone(), store, Arc::clone(backend), None)
}

impl Backend for Arc<Scripted> {
    fn run<'a>(
        &'a self,
        plan: &'a Plan,
        _: Limits,
        control: &'a Control,
        sink: &'a mut dyn Sink,
    ) -> BoxFuture<'a, Result<Ending, Failure>> {
        let Plan::Http(plan) = plan else { panic!("only HTTP is scripted") };
        let model = plan.body["model"].as_str().unwrap();
        let status = model.parse().unwrap_or(200);
        sink.status(status);
        let mut print = move |line: Value| sink.stdout(format!("{line}\n").as_bytes());
        Box::pin(async move {
            if status == 200 {
                print(json!({ "text": "an ", "tokens": 1 }));
            }
            self.calls.send_modify(|calls| calls.push(plan.body.clone()));
            match model {
                "panics" => panic!("a scripted panic"),
                "waits" => match control.unless_cancelled(self.go.acquire()).await {
                    Some(permit) => permit.unwrap().forget(),
                    None => return Ok(Ending::Cancelled),
                },
                "ok" => _ = print(json!({ "session": "s-1" })),
                _ => {}
            }
            if status == 200 {
                print(json!({ "text": "answer", "tokens": 2, "done": true }));
            }
            Ok(Ending::Responded { status, retry_after: None })
        })
    }
}
