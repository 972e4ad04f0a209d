use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use super::*;
use crate::run::{Ending, ErrorCode, Outcome, Request, Status, Tools};
use crate::sys::symlink;

const KEEP_NOTHING: Retention =
    Retention { max_age: Duration::ZERO, max_bytes: u64::MAX, discard_patches: false };

fn store() -> (TempDir, Store) {
    let root = tempfile::tempdir().unwrap();
    let store = Store::at(&root.path().join("state"));
    (root, store)
}

fn begin(store: &Store, id: &str, parent: Option<&str>) -> RunRecord {
    begin_in(store, id, parent, "/repo")
}

fn new_run(id: &str, parent: Option<&str>, project: &str) -> NewRun<Request> {
    NewRun {
        spec: Request { task: format!("task of {id}"), ..Request::default() },
        title: id.to_owned(),
        workdir: Path::new(project).join("sub"),
        project: project.into(),
        role: None,
        on_failure: None,
        tools: Tools::read_only(),
        parent: parent.map(String::from),
        batch: None,
        is_whole: false,
        items: None,
    }
}

fn begin_in(store: &Store, id: &str, parent: Option<&str>, project: &str) -> RunRecord {
    let run = new_run(id, parent, project);
    let record = store.begin(id, || run, |_| {});
    sync(&record);
    record
}

fn wait<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work)
}

fn sync(record: &RunRecord) {
    let _ = wait(record.synced());
}

fn finish(record: RunRecord, outcome: Outcome) -> Option<String> {
    wait(record.finish(outcome.into(), None))
}

fn answer(id: &str, output: &str) -> Outcome {
    Outcome { output: output.to_owned(), ..Outcome::new(id, Status::Success) }
}

fn complete(store: &Store, id: &str, parent: Option<&str>, output: &str) {
    assert_eq!(finish(begin(store, id, parent), answer(id, output)), None);
}

/// A child that another test is starting shares the lock until it has called `exec`.
fn abandon(store: &Store, id: &str, record: RunRecord) {
    drop(record);
    let deadline = Instant::now() + Duration::from_secs(30);
    while store.is_running(id) {
        assert!(Instant::now() < deadline);
        std::thread::yield_now();
    }
}

fn ids(store: &Store) -> Vec<String> {
    store.list(&Filter::default(), 100).unwrap().into_iter().map(|run| run.id).collect()
}

fn events(file: &Path) -> Vec<Value> {
    let text = fs::read_to_string(file).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_run_comes_back_as_it_was_recorded() {
    let (root, store) = store();
    let record = begin(&store, "a1", None);
    record.start_attempt("first", None, None);
    record.session("of-first".into());
    record.start_attempt("second", Some("m"), None);
    record.stdout(b"hello");
    record.end_attempt(&Ending::Exited(0));
    sync(&record);
    assert_eq!(store.find("a1").unwrap().outcome.status, Status::Running);
    assert_eq!(finish(record, answer("a1", "hello")), None);

    let run = Store::at(&root.path().join("state")).find("a1").unwrap();
    assert_eq!(run.outcome, answer("a1", "hello"));
    assert_eq!((run.request.task.as_str(), run.tools), ("task of a1", Tools::read_only()));
    assert_eq!((run.summary.provider.as_deref(), run.session), (Some("second"), None));
    assert_eq!(LoggedAttempt::read_all(&run.files.log()).unwrap()[1].stdout, b"hello");
    let events = events(&root.path().join("state/events.jsonl"));
    assert_eq!([&events[0]["event"], &events[1]["event"]], ["started", "finished"]);
    assert_eq!((&events[1]["version"], &events[1]["status"]), (&1.into(), &"success".into()));
}

#[test]
fn a_long_answer_is_kept_whole() {
    let (_root, store) = store();
    let long = "é".repeat(on_disk::LONGEST_INLINE_OUTPUT);
    complete(&store, "a1", None, &long);
    let run = store.find("a1").unwrap();
    assert!(run.files.output().exists());
    assert!(run.outcome == answer("a1", &long));
}

#[test]
fn a_run_without_an_owner_is_interrupted_and_keeps_its_session() {
    let (root, store) = store();
    let record = begin(&store, "a1", None);
    record.start_attempt("p", None, None);
    record.session("s-1".into());
    abandon(&store, "a1", record);

    assert_eq!(store.list(&Filter::default(), 1).unwrap()[0].status, Status::Interrupted);
    let run = store.find("last").unwrap();
    assert_eq!((run.outcome.status, run.session.as_deref()), (Status::Interrupted, Some("s-1")));
    let events = events(&root.path().join("state/events.jsonl"));
    assert_eq!(events.iter().filter(|event| event["event"] == "interrupted").count(), 1);
}

#[test]
fn a_relay_of_version_1_cannot_mark_a_newer_run_as_interrupted() {
    let (_root, store) = store();
    let record = begin(&store, "a1", None);
    let mark = "UPDATE runs SET status = 'interrupted', ended_ms = 1 WHERE ended_ms IS NULL";
    assert_eq!(store.write(|db| Ok(db.execute(mark, [])?)).unwrap(), 0);
    abandon(&store, "a1", record);
    store.find("a1").unwrap();
    let sql = "SELECT status FROM runs";
    let stored: String = store.read(|db| Ok(db.query_row(sql, [], |row| row.get(0))?)).unwrap();
    assert_eq!(stored, "interrupted");
}

#[test]
fn a_run_is_found_by_prefix_or_as_the_last() {
    let (root, store) = store();
    assert_eq!(store.find("last").unwrap_err().code, ErrorCode::RunNotFound);
    assert!(!root.path().join("state").exists());
    for id in ["ab12", "cd56", "ab34"] {
        complete(&store, id, None, "");
    }
    for (name, id) in [("ab12", "ab12"), ("c", "cd56"), (" AB1\n", "ab12"), ("last", "ab34")] {
        assert_eq!(store.find(name).unwrap().summary.id, id);
    }
    for name in ["", "%", "a_", "b", "../ab12", "' OR 1"] {
        assert_eq!(store.find(name).unwrap_err().code, ErrorCode::RunNotFound, "{name}");
    }
    assert!(store.find("ab").unwrap_err().message.contains("ab12, ab34"));
}

#[test]
fn a_chain_leads_back_to_the_first_run() {
    let (_root, store) = store();
    for (id, parent) in [("a", None), ("b", Some("a")), ("other", Some("a")), ("c", Some("b"))] {
        complete(&store, id, parent, id);
    }
    let chain = store.ancestors(&store.find("c").unwrap()).unwrap();
    assert_eq!(chain.iter().map(|run| &run.outcome.output).collect::<Vec<_>>(), ["b", "a"]);
}

#[test]
fn only_live_writers_in_the_same_tree_share_it() {
    let (_root, store) = store();
    let start = |id, folder: Option<&str>| {
        let record = begin(&store, id, None);
        record.start_attempt("p", None, folder.map(Into::into));
        sync(&record);
        record
    };
    assert_eq!(finish(start("earlier", Some("/repo")), answer("earlier", "")), None);
    abandon(&store, "dead", start("dead", Some("/repo")));
    let own = start("own", Some("/repo"));
    let _others = [start("reader", None), start("beside", Some("/repo2"))];
    assert_eq!(wait(own.others_writing_in("/repo".into())), [""; 0]);

    let inside = start("inside", Some("/repo/src"));
    assert_eq!(wait(own.others_writing_in("/repo".into())), ["inside"]);
    // Ends are kept to the millisecond.
    std::thread::sleep(Duration::from_millis(2));
    assert_eq!(finish(inside, answer("inside", "")), None);
    assert_eq!(wait(own.others_writing_in("/repo".into())), ["inside"]);
}

#[test]
fn the_owner_notices_a_request_to_cancel_and_leaves_only_its_log_and_journal() {
    let (root, store) = store();
    let record = begin(&store, "a1", None);
    assert!(!wait(record.is_asked_to_cancel()));
    store.request_cancel("a1").unwrap();
    assert!(wait(record.is_asked_to_cancel()));
    assert_eq!(finish(record, answer("a1", "")), None);
    assert_eq!(fs::read_dir(root.path().join("state/runs")).unwrap().count(), 2);
}

#[test]
fn a_backend_is_paused_while_the_disk_is_behind() {
    let (_root, store) = store();
    let pauses = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&pauses);
    let release = hold_writer(&store);
    let record =
        store.begin("a1", || new_run("a1", None, "/repo"), move |it| heard.lock().push(it));
    record.stdout(b"a little");
    assert!(pauses.lock().is_empty());
    record.stdout(&[b'x'; 1 << 20]);
    drop(release);
    let log = wait(record.log_file()).unwrap();
    assert_eq!(*pauses.lock(), [true, false]);
    assert!(log.metadata().unwrap().len() > 1 << 20);
}

#[test]
fn a_listing_is_filtered_by_project_status_and_time() {
    let (_root, store) = store();
    for (id, project) in [("old", "/repo"), ("beside", "/repo2"), ("nested", "/repo/inner")] {
        finish(begin_in(&store, id, None, project), answer(id, ""));
    }
    let first_version =
        "UPDATE runs SET project = NULL, started_ms = 0 WHERE id IN ('old', 'beside')";
    store.write(|db| Ok(db.execute(first_version, [])?)).unwrap();
    let _live = begin(&store, "live", None);
    for (filter, expected) in [
        (Filter { project: Some("/repo".into()), ..Filter::default() }, &["live", "old"][..]),
        (Filter { statuses: vec![Status::Running, Status::Error], ..Filter::default() }, &["live"]),
        (
            Filter { started_since: "2020-01-01T00:00Z".parse().ok(), ..Filter::default() },
            &["live", "nested"],
        ),
    ] {
        let listed = store.list(&filter, 9).unwrap();
        assert_eq!(listed.iter().map(|run| &run.id).collect::<Vec<_>>(), expected, "{filter:?}");
    }
    assert_eq!(store.newest_in(Path::new("/repo2"), Newest::Run).unwrap(), "beside");
    assert_eq!(
        store.newest_in(Path::new("/rep"), Newest::Run).unwrap_err().code,
        ErrorCode::RunNotFound
    );
}

#[test]
fn pruning_a_run_leaves_none_of_its_files() {
    let (root, store) = store();
    complete(&store, "a1", None, "");
    let files = store.files("a1").unwrap();
    let saved = [files.save_output("text").unwrap(), files.save_result("{}").unwrap()];
    assert!(saved[1].ends_with("outputs/a1-result.txt"));
    store.prune(KEEP_NOTHING).unwrap();
    for folder in ["state/runs", "state/outputs"] {
        assert_eq!(fs::read_dir(root.path().join(folder)).unwrap().count(), 0, "{folder}");
    }
}

#[test]
fn a_store_that_cannot_be_written_gives_one_warning() {
    let (root, store) = store();
    fs::write(root.path().join("state"), "a file").unwrap();
    let record = begin(&store, "a1", None);
    record.start_attempt("p", None, None);
    record.stdout(b"hello");
    record.session("s".into());
    assert_eq!(wait(record.log_file()), None);
    assert!(finish(record, answer("a1", "")).unwrap().contains("not fully recorded"));
}

#[test]
fn a_foreign_database_does_not_stop_the_log() {
    let (root, store) = store();
    fs::create_dir(root.path().join("state")).unwrap();
    fs::write(root.path().join("state/relay.db"), "notes\n").unwrap();
    let record = begin(&store, "a1", None);
    record.stdout(b"hello");
    assert!(fs::read_to_string(wait(record.log_file()).unwrap()).unwrap().ends_with("hello"));
    assert!(finish(record, answer("a1", "")).unwrap().contains("not a relay database"));
}

#[test]
fn a_full_events_file_is_moved_aside_but_a_link_is_not() {
    let (root, store) = store();
    let path = |name| root.path().join(name);
    for name in ["events", "linked"] {
        fs::File::create(path(name)).unwrap().set_len(events::MAX_BYTES).unwrap();
    }
    symlink(path("linked"), path("link")).unwrap();
    for name in ["events", "link"] {
        complete(
            &Store::with(store.folder().ok().cloned(), Some(path(name)), Timestamp::now),
            name,
            None,
            "",
        );
    }
    assert_eq!(events(&path("events")).len(), 1);
    assert!(path("events.1").exists() && !path("link.1").exists());
}

#[test]
fn pruning_spares_live_runs_unapplied_work_and_what_they_resumed() {
    let (_root, store) = store();
    for (id, parent) in [("old", None), ("first", None), ("patched", Some("first"))] {
        complete(&store, id, parent, "");
    }
    let _live = begin(&store, "live", None);
    let patch = store.files("patched").unwrap().patch(super::PatchState::Kept);
    crate::sys::append_private(&patch).unwrap();

    let pruned = store.prune(KEEP_NOTHING).unwrap();
    assert_eq!((pruned.runs, pruned.kept_for_patches), (1, 1));
    assert_eq!(ids(&store), ["live", "patched", "first"]);
    assert!(patch.exists() && !store.files("old").unwrap().log().exists());

    store.prune(Retention { discard_patches: true, ..KEEP_NOTHING }).unwrap();
    assert_eq!(ids(&store), ["live"]);
    assert!(!patch.exists());
}

#[test]
fn pruning_by_size_keeps_the_newest_that_fit() {
    let (_root, store) = store();
    for (id, size) in [("a", 10_000), ("b", 10_000), ("c", 10_000), ("huge", 90_000)] {
        complete(&store, id, None, &"x".repeat(size));
    }
    let retention = Retention { max_age: Duration::MAX, max_bytes: 25_000, ..KEEP_NOTHING };
    store.prune_if_due(retention);
    assert_eq!(ids(&store).len(), 4, "they have only just ended");
    store.prune(retention).unwrap();
    assert_eq!(ids(&store), ["c", "b"]);
}

#[test]
fn pruning_removes_stray_files_only_if_they_are_relays() {
    let (_root, store) = store();
    let save = |id: &str| store.files(id).unwrap().save_result("text").unwrap();
    let (stray, users) = (save(&uuid::Uuid::new_v4().to_string()), save("notes"));
    store.prune(Retention { max_age: Duration::MAX, ..KEEP_NOTHING }).unwrap();
    assert!(stray.exists());
    store.prune(KEEP_NOTHING).unwrap();
    assert!(!stray.exists() && users.exists());
}

#[test]
fn pruning_by_itself_is_occasional() {
    let (root, store) = store();
    store.prune_if_due(KEEP_NOTHING);
    assert!(!root.path().join("state").exists());
    for id in ["a", "b"] {
        complete(&store, id, None, "");
        Store::at(&root.path().join("state")).prune_if_due(KEEP_NOTHING);
    }
    assert_eq!(ids(&store), ["b"]);
}

#[test]
fn a_run_that_cannot_be_stored_takes_none_of_its_group_with_it() {
    let (root, store) = store();
    finish(begin(&store, "taken", None), answer("taken", "first"));
    let release = hold_writer(&store);
    let start = |id: &'static str| store.begin(id, move || new_run(id, None, "/repo"), drop);
    let records = ["before", "taken", "after"].map(start);
    records.iter().for_each(|record| record.start_attempt("agent", None, None));
    drop(release);

    assert_eq!(records.each_ref().map(|it| wait(it.synced()).is_ok()), [true, false, true]);
    let listed = store.list(&Filter::default(), 9).unwrap();
    let listed: Vec<_> = listed.iter().map(|it| (&*it.id, it.status)).collect();
    let (running, success) = (Status::Running, Status::Success);
    assert_eq!(listed, [("after", running), ("before", running), ("taken", success)]);
    let events = fs::read_to_string(root.path().join("state/events.jsonl")).unwrap();
    assert_eq!(events.lines().count(), 5, "{events}");
}

#[tokio::test]
async fn a_cancel_and_a_message_each_wake_all_who_listen() {
    use futures::FutureExt;

    let (_root, store) = store();
    let record = store.begin("a1", || new_run("a1", None, "/repo"), drop);
    record.synced().await.unwrap();
    let message = crate::run::Message { text: "Stop.".into(), ..Default::default() };
    let requests: [&dyn Fn(); 2] =
        [&|| store.request_cancel("a1").unwrap(), &|| _ = store.drop_message("a1", &message)];
    for request in requests {
        let open = |_| crate::sys::doorbell::Listener::open(&store.folder().unwrap().doorbell());
        let listeners: Vec<_> = (0..2).flat_map(open).collect();
        assert_eq!(listeners.is_empty(), crate::sys::IS_MACOS);
        tokio::time::sleep(Duration::from_millis(20)).await;
        assert!(listeners.iter().all(|it| it.rung().now_or_never().is_none()));
        request();
        for listener in listeners {
            tokio::time::timeout(Duration::from_secs(60), listener.rung()).await.unwrap();
        }
    }
}

#[tokio::test]
async fn the_doorbell_is_gone_once_no_run_listens() {
    use futures::StreamExt;

    let (_root, store) = store();
    let record = store.begin("a1", || new_run("a1", None, "/repo"), drop);
    record.synced().await.unwrap();
    let (pipe, mut knocks) = (store.folder().unwrap().doorbell(), record.knocks());
    knocks.next().await;
    assert_eq!(pipe.exists(), !crate::sys::IS_MACOS);
    drop(knocks);
    assert!(!pipe.exists());
}

/// Jobs gather until the result is dropped.
fn hold_writer(store: &Store) -> std::sync::mpsc::Sender<()> {
    let (release, released) = std::sync::mpsc::channel();
    let other = Arc::new(Mutex::new(on_disk::OnDisk::new(store, "other")));
    store.0.writer.tell(&other, move |_| _ = released.recv());
    release
}
