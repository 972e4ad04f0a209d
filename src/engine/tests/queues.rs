use super::bench::Bench;
use crate::engine::RunHandle;
use crate::run::{ErrorCode, Status};

/// Returns once the run has started, or has joined a queue.
async fn accepted(run: RunHandle) -> RunHandle {
    run.own_run().accepted.wait().await;
    run
}

async fn submit_waiting(bench: &Bench, count: usize) -> Vec<RunHandle> {
    let mut runs = Vec::new();
    for _ in 0..count {
        runs.push(accepted(bench.submit("a/waits").await).await);
    }
    runs
}

async fn until_started(run: &RunHandle) {
    while !run.state().await.unwrap().outcome.meta.started {
        tokio::task::yield_now().await;
    }
}

async fn stop(run: &mut RunHandle) {
    run.cancel().await.unwrap();
    assert_eq!(run.wait().await.unwrap().outcome.status, Status::Cancelled);
}

/// A whole run of another provider goes first, which gives any that was let through time to start.
async fn started(bench: &Bench) -> usize {
    bench.run(bench.request("b/ok")).await;
    bench.models_called().iter().filter(|model| *model == "waits").count()
}

#[tokio::test]
async fn a_changed_limit_holds_for_what_starts_next() {
    let bench = Bench::new("providers.a.max_concurrency = 4");
    let mut runs = submit_waiting(&bench, 4).await;
    bench.reload("providers.a.max_concurrency = 2");
    runs.extend(submit_waiting(&bench, 3).await);
    for (stopped, expected) in [(0, 4), (1, 4), (2, 5)] {
        stop(&mut runs[stopped]).await;
        until_started(&runs[expected - 1]).await;
        assert_eq!(started(&bench).await, expected, "after {stopped}");
    }
    bench.reload("providers.a.max_concurrency = 4");
    until_started(&runs[6]).await;
}

#[tokio::test]
async fn a_providers_limit_is_shared_with_other_processes() {
    let bench = Bench::new("providers.a.max_concurrency = 1");
    let mut first = submit_waiting(&bench, 1).await.remove(0);
    let second = accepted(bench.other_engine().submit(bench.request("a/waits")).await).await;
    assert_eq!(started(&bench).await, 1);
    assert!(!second.state().await.unwrap().outcome.meta.started);
    stop(&mut first).await;
    until_started(&second).await;
}

#[tokio::test]
async fn a_full_queue_refuses_until_it_has_room_again() {
    for (limit, is_shared) in
        [("limits.concurrent_runs", false), ("providers.a.max_concurrency", true)]
    {
        let bench = Bench::new(&format!("limits.queued_runs = 2\n{limit} = 1"));
        let mut runs = submit_waiting(&bench, 1).await;
        for _ in 0..2 {
            let engine = if is_shared { bench.other_engine() } else { bench.engine.clone() };
            runs.push(accepted(engine.submit(bench.request("a/waits")).await).await);
        }
        let engine = if is_shared { bench.other_engine() } else { bench.engine.clone() };
        let refused = engine.submit(bench.request("a/ok")).await.wait().await.unwrap().outcome;
        let failure = refused.error.as_ref().unwrap();
        assert_eq!((&failure.code, failure.retryable), (&ErrorCode::Busy, true), "{limit}");

        stop(&mut runs[1]).await;
        let mut late = accepted(engine.submit(bench.request("a/ok")).await).await;
        bench.backend.go.add_permits(2);
        assert_eq!(late.wait().await.unwrap().outcome.status, Status::Success);
        assert_eq!(bench.models_called(), ["waits", "waits", "ok"]);
    }
}
