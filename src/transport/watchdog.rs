//! Decides when a backend has to be stopped.

use std::pin::{Pin, pin};
use std::time::Duration;

use futures::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, Sleep, sleep_until};

use super::Control;
use crate::run::{Ending, Flow};

/// How long a backend that has said it is done gets to report usage, save its session and end.
const EXIT_GRACE: Duration = Duration::from_secs(3);

/// Stands in for longer limits, which would overflow the clock.
pub const FOREVER: Duration = Duration::from_hours(24 * 365);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub wall: Option<Duration>,
    /// Any output resets it.
    pub idle: Duration,
}

pub struct Watchdog<'a> {
    limits: Limits,
    control: &'a Control,
    started: Instant,
    /// While the backend is starting, this takes the place of the idle limit.
    startup: Option<Duration>,
    last_output: Instant,
    done: Option<Instant>,
    aborted: bool,
    /// Output leaves it alone, so a chunk costs no timer update.
    timer: Pin<Box<Sleep>>,
}

impl<'a> Watchdog<'a> {
    pub fn start(limits: Limits, control: &'a Control) -> Self {
        let now = Instant::now();
        let first = limits.idle.min(limits.wall.unwrap_or(FOREVER)).min(FOREVER);
        Self {
            limits,
            control,
            started: now,
            startup: None,
            last_output: now,
            done: None,
            aborted: false,
            timer: Box::pin(sleep_until(now + first)),
        }
    }

    /// The backend has this long to get past [`Flow::Starting`], however much it prints.
    pub fn with_startup(self, limit: Option<Duration>) -> Self {
        Self { startup: limit, ..self }
    }

    /// Takes note of output, which `deliver` hands to the sink unless that has had enough.
    pub fn output(&mut self, deliver: impl FnOnce() -> Flow) {
        if self.aborted {
            return;
        }
        let flow = deliver();
        self.last_output = Instant::now();
        self.startup.take_if(|_| flow != Flow::Starting);
        match flow {
            Flow::Abort => self.aborted = true,
            Flow::Done => _ = self.done.get_or_insert(self.last_output),
            Flow::Starting | Flow::Continue => self.done = None,
        }
    }

    pub fn control(&self) -> &'a Control {
        self.control
    }

    pub fn reset_idle(&mut self) {
        self.last_output = Instant::now();
    }

    /// Returns what is left of the wall limit.
    pub fn time_left(&self) -> Option<Duration> {
        self.limits.wall.map(|wall| wall.saturating_sub(self.started.elapsed()))
    }

    /// Returns the ending of a backend that was stopped at the wall limit.
    pub fn at_wall_limit(&self) -> Ending {
        match self.done_in_time() {
            Some(_) => Ending::Lingered,
            None => Ending::WallLimit(self.limits.wall.unwrap_or(FOREVER)),
        }
    }

    pub fn is_done(&self) -> bool {
        self.done.is_some()
    }

    pub fn is_aborted(&self) -> bool {
        self.aborted
    }

    /// Whether a pause this long would end before any limit does.
    pub fn allows(&self, pause: Duration) -> bool {
        pause < self.deadline().0.saturating_duration_since(Instant::now())
    }

    /// Waits for a reason to stop the backend. Cancel safe.
    pub async fn alarm(&mut self) -> Ending {
        if self.aborted {
            return Ending::Aborted;
        }
        let (deadline, _) = self.deadline();
        if deadline < self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
        }
        while self.control.unless_cancelled(self.timer.as_mut()).await.is_some() {
            if self.control.is_paused() {
                self.reset_idle();
            }
            let (deadline, ending) = self.deadline();
            if deadline <= Instant::now() {
                return ending;
            }
            self.timer.as_mut().reset(deadline);
        }
        Ending::Cancelled
    }

    /// Does `work`, unless a reason to stop comes first.
    pub async fn guard<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Ending> {
        let mut work = pin!(work);
        // What is ready at once is worth no timer.
        let may_go_on =
            !(self.aborted || self.control.is_cancelled() || self.deadline().0 <= Instant::now());
        if may_go_on && let Some(result) = work.as_mut().now_or_never() {
            return Ok(result);
        }
        tokio::select! {
            biased;
            ending = self.alarm() => Err(ending),
            result = work => Ok(result),
        }
    }

    fn deadline(&self) -> (Instant, Ending) {
        let wall_end = self.wall_end();
        let Limits { idle, .. } = self.limits;
        let (silence_end, ending) = match self.startup {
            Some(limit) => (self.started + limit.min(FOREVER), Ending::StartupLimit(limit)),
            None => (self.last_output + idle.min(FOREVER), Ending::IdleLimit(idle)),
        };
        match self.done_in_time() {
            Some(done) => (wall_end.min(done + EXIT_GRACE), Ending::Lingered),
            None if silence_end < wall_end => (silence_end, ending),
            None => (wall_end, self.at_wall_limit()),
        }
    }

    fn wall_end(&self) -> Instant {
        self.started + self.limits.wall.unwrap_or(FOREVER).min(FOREVER)
    }

    /// A program that is being stopped may say that it is done, which is too late.
    fn done_in_time(&self) -> Option<Instant> {
        self.done.filter(|done| *done < self.wall_end())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHORT: Duration = Duration::from_millis(5);

    #[tokio::test]
    async fn names_the_limit_that_came_first() {
        let cancel = Control::default();
        for (wall, idle, ending) in [
            (Some(SHORT), Duration::MAX, Ending::WallLimit(SHORT)),
            (Some(SHORT), SHORT, Ending::WallLimit(SHORT)),
            (Some(Duration::MAX), SHORT, Ending::IdleLimit(SHORT)),
            (None, SHORT, Ending::IdleLimit(SHORT)),
        ] {
            assert_eq!(Watchdog::start(Limits { wall, idle }, &cancel).alarm().await, ending);
        }
    }

    #[tokio::test]
    async fn a_backend_that_is_done_cannot_time_out_unless_it_goes_on() {
        let cancel = Control::default();
        let mut watchdog = Watchdog::start(Limits { wall: None, idle: SHORT }, &cancel);
        watchdog.output(|| Flow::Done);
        assert_eq!(watchdog.deadline().1, Ending::Lingered);
        watchdog.output(|| Flow::Continue);
        assert_eq!(watchdog.alarm().await, Ending::IdleLimit(SHORT));
    }

    #[tokio::test]
    async fn starting_has_its_own_limit_and_then_silence_counts() {
        let (cancel, limits) = (Control::default(), Limits { wall: None, idle: Duration::ZERO });
        let mut watchdog = Watchdog::start(limits, &cancel).with_startup(Some(SHORT));
        watchdog.output(|| Flow::Starting);
        assert_eq!(watchdog.alarm().await, Ending::StartupLimit(SHORT));
        watchdog.output(|| Flow::Continue);
        assert_eq!(watchdog.alarm().await, Ending::IdleLimit(Duration::ZERO));
    }

    #[tokio::test]
    async fn being_done_counts_only_within_the_wall_limit() {
        let cancel = Control::default();
        for (wall, ending) in
            [(FOREVER, Ending::Lingered), (Duration::ZERO, Ending::WallLimit(Duration::ZERO))]
        {
            let mut watchdog = Watchdog::start(Limits { wall: Some(wall), idle: FOREVER }, &cancel);
            watchdog.output(|| Flow::Done);
            assert_eq!(watchdog.at_wall_limit(), ending);
        }
    }

    #[tokio::test]
    async fn a_sink_that_aborts_gets_no_more() {
        let cancel = Control::default();
        let mut watchdog = Watchdog::start(Limits { wall: None, idle: Duration::MAX }, &cancel);
        watchdog.output(|| Flow::Abort);
        watchdog.output(|| panic!("delivered after an abort"));
        assert_eq!(watchdog.guard(async {}).await, Err(Ending::Aborted));
    }
}
