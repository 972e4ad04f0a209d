//! One job, from starting a launcher's command until nothing of it is left.

use std::path::Path;
use std::time::Duration;

use humantime::format_duration;
use tempfile::TempDir;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use super::dispatch::Dispatch;
use super::fault::{Fault, LauncherExit};
use super::frame::Frame;
use super::job::{Job, Report, Task, Tree};
use super::link::Link;
use super::mirror::Mirror;
use super::transfer;
use crate::engine::steps::Steps;
use crate::engine::{Site, blocking};
use crate::launcher::Launcher;
use crate::run::{ErrorCode, Event, Failure, Trace, millis};
use crate::transport::{Channel, FOREVER};
use crate::workspace::shipping::{Blobs, Parcel, Quota};

const TIME_AFTER_CANCEL: Duration = Duration::from_secs(20);

/// How long a launcher's command gets to end by itself, which may mean to remove a container.
const TIME_TO_END: Duration = Duration::from_secs(10);

pub struct Exchange<'a> {
    pub site: &'a Site<'a>,
    pub dispatch: Dispatch,
    pub run: Uuid,
    pub first_run: Uuid,
    /// The copy whose files are sent, if any are.
    pub files: Option<&'a Path>,
    pub tree: Tree,
    pub task: Task,
}

/// What the worker has sent back so far.
#[derive(Default)]
pub struct Returned {
    /// Absent if the worker never answered.
    pub queued: Option<Duration>,
    pub report: Option<Report>,
    pub changes: Option<Changes>,
    /// Why this side asked the worker to stop, if it did.
    pub stopped_for: Option<Failure>,
}

/// The changed files as they were and as they became, vetted and with all their contents at hand.
pub struct Changes {
    pub sides: [Parcel; 2],
    pub blobs: Blobs,
    _folder: TempDir,
}

impl Exchange<'_> {
    /// `returned` has what came before any failure.
    pub async fn run(self, steps: &mut Steps, returned: &mut Returned) -> Result<(), Failure> {
        let Self { site, dispatch, run, first_run, files, tree, task } = self;
        let Dispatch { ref launcher, plan, catalog, time_limit, .. } = dispatch;
        let secrets = site.run.secrets.and(catalog.variables.values().cloned());
        let job = Job { run, first_run, catalog, tree, task };
        let parcel = pack(files, steps).await?;

        site.run.emit(Event::Launching { launcher: launcher.id.clone() });
        let opened = Channel::open(&plan.start, plan.stop.as_ref(), secrets.clone()).await;
        let (channel, stdout, stdin) = opened?;
        let mut session =
            Session { site, launcher, link: Link::new(stdout, stdin), time_limit, returned };
        let files = (&parcel, files.unwrap_or(Path::new("")));
        let started = Instant::now();
        let result = session.run(job, files, plan.start_timeout).await;
        let worked = session.returned.queued.map(|queued| started.elapsed().saturating_sub(queued));
        steps.spend(worked.unwrap_or_default());
        let has_answered = worked.is_some();
        session.link.close().await;

        let will_end = result.as_ref().err().is_none_or(Fault::ends_the_command);
        let closed = channel.close(if will_end { TIME_TO_END } else { Duration::ZERO }).await;
        let exit = LauncherExit { launcher, closed, has_answered, secrets: &secrets };
        result.map_err(|fault| fault.explain(exit))
    }
}

async fn pack(copy: Option<&Path>, steps: &mut Steps) -> Result<Parcel, Failure> {
    let Some(copy) = copy.map(Path::to_owned) else { return Ok(Parcel::default()) };
    let cannot =
        |error| Failure::new(ErrorCode::Unsupported, format!("cannot send the tree: {error}"));
    let pack = move |git: &_| {
        Parcel::of_tree(git, &copy).map_err(|it| git.stopped().unwrap_or(cannot(it)))
    };
    steps.prepare(pack).await
}

struct Session<'a> {
    site: &'a Site<'a>,
    launcher: &'a Launcher,
    link: Link,
    time_limit: Duration,
    returned: &'a mut Returned,
}

impl Session<'_> {
    async fn run(
        &mut self,
        job: Job,
        files: (&Parcel, &Path),
        start_timeout: Duration,
    ) -> Result<(), Fault> {
        let (control, time_limit) = (&self.site.run.control, self.time_limit);
        let start = async {
            let queued = self.greet(start_timeout).await?;
            timeout(time_limit, self.send(job, files, queued)).await.map_err(|_| overdue())?
        };
        control.unless_cancelled(start).await.ok_or_else(Failure::cancelled)??;

        let give_up = async {
            control.cancelled().await;
            sleep(TIME_AFTER_CANCEL).await;
        };
        tokio::select! {
            result = self.follow() => result,
            () = give_up => Err(Failure::cancelled().into()),
            () = sleep(time_limit) => Err(overdue().into()),
        }
    }

    /// This side speaks first, as some launchers lose what a program prints at its very start.
    async fn greet(&mut self, limit: Duration) -> Result<Duration, Fault> {
        let since = Instant::now();
        self.link.send(Frame::hello()).await?;
        let answer = timeout(limit.min(FOREVER), self.link.receive()).await.map_err(|_| {
            let (id, limit) = (&self.launcher.id, format_duration(limit));
            Failure::new(ErrorCode::Timeout, format!("no worker answered on `{id}` within {limit}"))
                .with_hint("raise `worker.start_timeout_ms` in the launcher's manifest")
        })?;
        answer?.check_hello()?;
        Ok(*self.returned.queued.insert(since.elapsed()))
    }

    async fn send(
        &mut self,
        job: Job,
        (parcel, folder): (&Parcel, &Path),
        queued: Duration,
    ) -> Result<(), Fault> {
        self.link.send(Frame::Job(Box::new(job))).await?;
        let sent = transfer::send(&mut self.link, parcel, folder.to_owned()).await?;
        self.site.run.emit(Event::Launched {
            launcher: self.launcher.id.clone(),
            queued_ms: millis(queued),
            files: parcel.len(),
            sent_files: sent.files,
            sent_bytes: sent.bytes,
        });
        Ok(())
    }

    async fn follow(&mut self) -> Result<(), Fault> {
        let report = self.await_report().await?;
        self.returned.report = Some(report);
        let limits = &self.site.catalog.settings.limits;
        let quota = Quota { files: limits.walked_files, bytes: limits.returned_bytes };
        let folder =
            blocking(|| tempfile::Builder::new().prefix("relay-changes-").tempdir()).await?;
        let blobs = Blobs::at(folder.path().to_owned())?;
        let before = transfer::receive(&mut self.link, &blobs, quota, Fault::Changes).await?;
        let after = transfer::receive(&mut self.link, &blobs, quota, Fault::Changes).await?;
        self.returned.changes = Some(Changes { sides: [before, after], blobs, _folder: folder });
        // All is here, whether or not the worker still listens.
        let _ = self.link.send(Frame::Bye).await;
        Ok(())
    }

    async fn await_report(&mut self) -> Result<Report, Fault> {
        let (control, mut mirror) = (&self.site.run.control, Mirror::new(self.site.run));
        let courier = self.site.run.mailbox.courier();
        loop {
            let is_stopping = self.returned.stopped_for.is_some();
            let going_on = tokio::select! {
                frame = control.when_unpaused(self.link.receive()) => match frame? {
                    Frame::Trace(trace) => {
                        if let Trace::Event(Event::Sent { id, delivery, .. }) = trace {
                            courier.delivered(id, delivery);
                        }
                        mirror.note(trace)
                    }
                    Frame::Reply { id, reply } => {
                        courier.reply(id, reply);
                        Ok(())
                    }
                    Frame::Report(report) => {
                        mirror.settle(&report.outcome);
                        return Ok(*report);
                    }
                    _ => return Err(Fault::out_of_turn()),
                },
                (id, message) = courier.next() => {
                    self.link.send(Frame::Message { id, message }).await?;
                    Ok(())
                }
                () = control.cancelled(), if !is_stopping => Err(Failure::cancelled()),
            };
            if let (Err(why), false) = (going_on, is_stopping) {
                self.returned.stopped_for = Some(why);
                self.link.send(Frame::Cancel).await?;
            }
        }
    }
}

fn overdue() -> Failure {
    let failure = Failure::new(ErrorCode::Timeout, "the worker did not end within the time limit");
    failure.with_hint("raise `timeout_ms` (--timeout)").not_retryable()
}
