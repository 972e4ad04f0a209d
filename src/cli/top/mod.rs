//! `relay top`: every run of every process, live.
//!
//! `listing` reads the history into rows, `keys` changes the `state`, and `draw` shows it.

mod draft;
mod draw;
mod keys;
mod listing;
mod pager;
mod row;
mod screen;
mod state;
#[cfg(test)]
mod tests;

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use clap::Args;
use jiff::Timestamp;
use ratatui::crossterm::event::{self, Event};

use self::draft::Draft;
use self::keys::Action;
use self::listing::Listing;
use self::pager::Pager;
use self::screen::Screen;
use self::state::{Prompt, State};
use super::terminal::{Tone, wrap};
use super::transcript::{Reader, Styled};
use super::{Exit, Global, block_on, changes};
use crate::engine::Engine;
use crate::run::{ErrorCode, Failure, Receipt};
use crate::sys;

/// How often the history is asked whether it has changed.
const LIST_INTERVAL: Duration = Duration::from_millis(500);

/// How often the journal of an open run is read.
const TRANSCRIPT_INTERVAL: Duration = Duration::from_millis(80);

#[derive(Args)]
#[command(after_help = "Example:\n  relay top")]
pub struct Top {}

enum Input {
    Terminal(io::Result<Event>),
    Sent(Draft, anyhow::Result<Receipt>),
    StopSignal,
}

impl Top {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        if !has_terminal() || is_dumb {
            let failure = Failure::new(ErrorCode::InvalidArgs, "`relay top` needs a terminal");
            return Err(failure.with_hint("`relay runs list` prints the runs once").into());
        }
        let (sender, inputs) = mpsc::channel();
        let mut app = App {
            engine: global.engine().0,
            state: State::default(),
            listing: Listing::default(),
            reader: None,
            inputs: sender.clone(),
        };
        app.refresh_list()?;
        let signals = sender.clone();
        sys::on_stop_signal(move || _ = signals.send(Input::StopSignal))?;
        let mut screen = Screen::enter()?;
        // crossterm never returns from reading a terminal that has closed, so it has its own thread.
        thread::spawn(move || while sender.send(Input::Terminal(event::read())).is_ok() {});
        app.run(&mut screen, &inputs)?;
        Ok(Exit::Success)
    }
}

struct App {
    engine: Engine,
    state: State,
    listing: Listing,
    /// Fills the pager of the run that is open, until its transcript ends.
    reader: Option<Reader>,
    inputs: Sender<Input>,
}

impl App {
    fn run(&mut self, screen: &mut Screen, inputs: &Receiver<Input>) -> io::Result<()> {
        let (mut listed, mut is_stale) = (Instant::now(), true);
        // A relay that was started to ignore SIGHUP has no other way to learn that it is alone.
        while has_terminal() {
            if listed.elapsed() >= LIST_INTERVAL {
                listed = Instant::now();
                is_stale |= self.try_to(Self::refresh_list).unwrap_or(true);
            }
            let has_read = self.try_to(Self::read_transcript).unwrap_or(true);
            let has_ticked = self.state.tick(Timestamp::now());
            if std::mem::take(&mut is_stale) || has_read || has_ticked {
                screen.show(|frame| draw::draw(frame, &mut self.state))?;
            }
            let timeout = match &self.reader {
                _ if has_read => Duration::ZERO,
                Some(_) => TRANSCRIPT_INTERVAL,
                None => LIST_INTERVAL.saturating_sub(listed.elapsed()),
            };
            for input in inputs.recv_timeout(timeout).into_iter().chain(inputs.try_iter()) {
                is_stale = true;
                let event = match input {
                    Input::Terminal(event) => event?,
                    Input::Sent(draft, sent) => {
                        self.show_receipt(draft, sent);
                        continue;
                    }
                    Input::StopSignal => return Ok(()),
                };
                match keys::handle(&mut self.state, &event) {
                    Some(Action::Quit) => return Ok(()),
                    Some(Action::Redraw) => screen.clear()?,
                    Some(Action::Open(id)) => _ = self.try_to(|app| app.open(&id)),
                    Some(Action::Diff(id)) => self.show_diff(&id),
                    Some(Action::Cancel(id)) => self.cancel(id),
                    Some(Action::Send(draft)) => self.send(draft),
                    None => {}
                }
            }
        }
        Ok(())
    }

    /// A failure is shown in the footer, and the view goes on.
    fn try_to<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Failure>) -> Option<T> {
        work(self).map_err(|failure| self.state.fail(failure.to_string())).ok()
    }

    /// Returns whether the rows may have changed.
    fn refresh_list(&mut self) -> Result<bool, Failure> {
        let selected = self.state.selected().and_then(|row| row.run_id());
        let rows = self.listing.reload(self.engine.history(), selected)?;
        Ok(rows.map(|rows| self.state.set_rows(rows)).is_some())
    }

    fn open(&mut self, id: &str) -> Result<(), Failure> {
        let run = self.engine.history().find_run_or_batch(id)?;
        self.reader = Some(Reader::open(&self.engine, &run)?);
        self.state.pager = Some(Pager::default());
        Ok(())
    }

    /// Returns whether there was anything new. A reader that fails is not tried again.
    fn read_transcript(&mut self) -> Result<bool, Failure> {
        let (Some(mut reader), Some(pager)) = (self.reader.take(), &mut self.state.pager) else {
            return Ok(false);
        };
        let piece = reader.read()?;
        for (tone, text) in piece.iter().flat_map(Styled::spans) {
            pager.push(tone, text);
        }
        self.reader = (!reader.is_over()).then_some(reader);
        Ok(piece.is_some())
    }

    fn show_diff(&mut self, id: &str) {
        match self.read_diff(id) {
            Ok(pager) => (self.reader, self.state.pager) = (None, Some(pager)),
            Err(error) => self.state.fail(format!("{error:#}")),
        }
    }

    fn read_diff(&self, id: &str) -> anyhow::Result<Pager> {
        let run = self.engine.history().find_run_or_batch(id)?;
        let view = block_on(async { Ok(self.engine.view_diff(run).await?) })?;
        let (mut pager, mut is_whole) = (Pager::for_diff(), true);
        for (tone, note) in changes::notes(&view) {
            pager.push(tone, &(note + "\n"));
        }
        changes::read_lines(&view, |tone, line| {
            is_whole = pager.try_push_line(tone, line);
            Ok(is_whole)
        })?;
        if !is_whole {
            pager.push(Tone::Warning, &format!("… `relay runs diff {id:.8}` has the rest"));
        }
        Ok(pager)
    }

    /// The reply may take seconds, in which the view must go on.
    fn send(&mut self, draft: Draft) {
        self.state.prompt = Some(Prompt::Notice("Sending…"));
        let (engine, inputs) = (self.engine.clone(), self.inputs.clone());
        thread::spawn(move || {
            let (id, message) = (&draft.run_id, draft.message.clone());
            let sent = block_on(async { Ok(engine.attach(id).await?.send(message).await?) });
            let _ = inputs.send(Input::Sent(draft, sent));
        });
    }

    fn show_receipt(&mut self, draft: Draft, sent: anyhow::Result<Receipt>) {
        self.state.refused = sent.is_err().then_some(draft.message);
        match sent {
            Ok(receipt) => self.state.prompt = Some(Prompt::Receipt(receipt.sentence())),
            Err(error) => self.state.fail(format!("{error:#}")),
        }
    }

    fn cancel(&mut self, id: String) {
        match block_on(async { Ok(self.engine.attach(&id).await?.cancel().await?) }) {
            Ok(()) => self.state.mark_cancelling(id),
            Err(error) => self.state.fail(format!("cannot cancel {id:.8}: {error:#}")),
        }
    }
}

fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}
