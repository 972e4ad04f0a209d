//! Keys in, and screens out.

use jiff::Timestamp;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};

use super::draft::Draft;
use super::draw::draw;
use super::keys::{Action, handle};
use super::pager::Pager;
use super::row::Row;
use super::state::State;
use crate::cli::terminal::Tone;
use crate::run::{BatchItem, BatchTask, Message, Request, Secrets, Status, Usage};
use crate::store::RunSummary;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn run(id: &str, status: Status, task: &str) -> RunSummary {
    let is_running = status == Status::Running;
    RunSummary {
        id: id.repeat(36),
        parent: None,
        status,
        started: at(700),
        duration_ms: 42_000,
        excerpt: task.into(),
        workdir: "/src/calendar".into(),
        project: "/src/calendar".into(),
        role: None,
        provider: Some("agent".into()),
        model: Some("large".into()),
        usage: Usage {
            input_tokens: Some(12_000),
            output_tokens: Some(345),
            cost_usd: Some(0.25),
            ..Usage::default()
        },
        batch: None,
        is_batch: false,
        is_whole: false,
        activity: is_running.then(|| "bash cargo test --all-targets --locked".into()),
        last_output: is_running.then(|| at(996)),
    }
}

/// Its third task has begun if `third` is its run.
fn batch(third: Option<RunSummary>) -> Vec<Row> {
    let runs =
        [Some(run("c", Status::Error, "One")), Some(run("d", Status::Running, "Two")), third];
    let batch = RunSummary { is_batch: true, ..run("b", Status::Running, "One, api, Three") };
    let task = |(task_id, run): (usize, Option<RunSummary>)| {
        let request = Ok(Request { task: "Three".into(), ..Request::default() });
        let task = BatchTask { label: (task_id == 1).then(|| "api".into()), request };
        Row::of_task(&batch, &BatchItem::waiting(task_id, &task, &Secrets::default()), run.as_ref())
    };
    Row::of_group(&batch, runs.into_iter().enumerate().map(task).collect())
}

fn state() -> State {
    let queued = RunSummary {
        provider: None,
        model: None,
        usage: Usage::default(),
        last_output: None,
        ..run("e", Status::Running, "Wait your turn")
    };
    let rows = [
        vec![Row::of_run(&run("a", Status::Running, "Fix the date test"))],
        batch(None),
        vec![Row::of_run(&queued), Row::of_run(&run("f", Status::Success, "Odd \x1b[2J\n漢字"))],
    ];
    let mut state = State::default();
    state.set_rows(rows.concat());
    state.tick(at(1000));
    state
}

fn screen(state: &mut State, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| draw(frame, state)).unwrap();
    let buffer = terminal.backend().buffer();
    let line = |y| (0..width).map(|x| buffer[(x, y)].symbol()).collect::<String>();
    (0..height).map(|y| line(y).trim_end().to_owned() + "\n").collect()
}

fn press(state: &mut State, code: KeyCode) -> Option<Action> {
    handle(state, &Event::Key(code.into()))
}

fn type_in(state: &mut State, keys: &str) -> Option<Action> {
    keys.chars().fold(None, |_, key| press(state, KeyCode::Char(key)))
}

fn footer(state: &mut State) -> String {
    screen(state, 80, 24).lines().last().unwrap().to_owned()
}

fn open(state: &mut State) {
    let mut pager = Pager::default();
    pager.push(Tone::Plain, "> Fix it\n\n");
    pager.push(Tone::Plain, "● The parser takes every fourth year for a leap year, 1900 too.");
    state.pager = Some(pager);
}

#[test]
fn the_list_fits_80_columns() {
    insta::assert_snapshot!(screen(&mut state(), 80, 12));
}

#[test]
fn a_narrow_window_has_fewer_columns_and_a_wide_one_more() {
    let heading = |width| {
        let screen = screen(&mut state(), width, 12);
        screen.lines().nth(1).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(heading(40), "STATE ACTIVITY OR TASK QUIET");
    assert_eq!(
        heading(160),
        "RUN STATE PROJECT TARGET TASK ACTIVITY STARTED TIME QUIET TOKENS COST"
    );
}

#[test]
fn a_transcript_wraps() {
    let mut state = state();
    open(&mut state);
    insta::assert_snapshot!(screen(&mut state, 56, 7));
    press(&mut state, KeyCode::Esc);
    assert!(screen(&mut state, 80, 24).starts_with(" relay top"));
}

#[test]
fn a_run_that_has_ended_has_a_diff_which_opens_at_its_start() {
    let mut state = state();
    assert_eq!(type_in(&mut state, "d"), None);
    assert_eq!(footer(&mut state), "This has not ended, so it has no diff yet.");
    assert_eq!(type_in(&mut state, "Gd"), Some(Action::Diff("f".repeat(36))));
    assert!(footer(&mut state).ends_with("Enter transcript   d diff   q quit"));

    let mut pager = Pager::for_diff();
    for (tone, line) in [
        (Tone::Strong, "diff --git a/src/date.rs b/src/date.rs"),
        (Tone::Active, "@@ -1,3 +1,3 @@"),
        (Tone::Plain, " fn is_leap(year: u32) -> bool {"),
        (Tone::Bad, "-\tyear % 4 == 0"),
        (Tone::Good, "+\tyear % 4 == 0 && (year % 100 != 0 || year % 400 == 0)"),
        (Tone::Plain, " }"),
    ] {
        assert!(pager.try_push_line(tone, line));
    }
    state.pager = Some(pager);
    insta::assert_snapshot!("a_diff", screen(&mut state, 64, 7));
}

#[test]
fn with_no_runs_it_says_how_to_start_one() {
    let mut state = State::default();
    assert_eq!(type_in(&mut state, "jkGgc y"), None);
    assert_eq!(press(&mut state, KeyCode::Enter), None);
    assert!(screen(&mut state, 80, 24).contains("relay run --detach"));
    assert_eq!(footer(&mut state), "q quit");
}

#[test]
fn the_selection_is_on_the_screen_in_a_window_of_any_size() {
    let (mut list, mut transcript) = (state(), state());
    type_in(&mut list, "G");
    open(&mut transcript);
    type_in(&mut transcript, "c");
    for width in (0..12).chain([39, 40, 79, 150]) {
        for height in 0..12 {
            let shown = screen(&mut list, width, height);
            assert!(width < 9 || height == 0 || shown.contains("success"), "{shown}");
            screen(&mut transcript, width, height);
            screen(&mut State::default(), width, height);
        }
    }
}

#[test]
fn the_selection_stays_on_its_task_when_that_moves_and_begins() {
    let mut state = state();
    type_in(&mut state, "jjjj");
    assert_eq!(press(&mut state, KeyCode::Enter), None);
    assert_eq!(footer(&mut state), "This task has not begun.");
    state.set_rows(batch(Some(run("9", Status::Running, "Three"))));
    assert_eq!(press(&mut state, KeyCode::Enter), Some(Action::Open("9".repeat(36))));
}

#[test]
fn a_transcript_closes_when_its_run_is_gone() {
    let mut state = state();
    open(&mut state);
    state.set_rows(batch(None));
    assert!(state.pager.is_none());
}

#[test]
fn a_page_is_as_many_rows_as_the_screen_has() {
    let mut state = state();
    screen(&mut state, 80, 8);
    press(&mut state, KeyCode::PageDown);
    assert_eq!(state.position(), (5, 7));
    press(&mut state, KeyCode::PageDown);
    press(&mut state, KeyCode::PageUp);
    assert_eq!(state.position(), (3, 7));
}

#[test]
fn enter_folds_a_batch() {
    let mut state = state();
    type_in(&mut state, "j");
    press(&mut state, KeyCode::Enter);
    assert!(state.position() == (2, 4) && screen(&mut state, 80, 24).contains("▸ running"));
    press(&mut state, KeyCode::Enter);
    assert_eq!(state.position(), (2, 7));
}

#[test]
fn what_is_typed_or_pasted_into_a_message_is_never_a_command() {
    let mut state = state();
    assert_eq!(type_in(&mut state, "s"), None);
    assert_eq!(press(&mut state, KeyCode::Enter), None);
    assert_eq!(type_in(&mut state, "cyq"), None);
    press(&mut state, KeyCode::Backspace);
    press(&mut state, KeyCode::Tab);
    state.fail("the list could not be read".into());
    handle(&mut state, &Event::Paste("\rquit \x1b[2J".into()));
    assert!(screen(&mut state, 34, 8).contains("Interrupt aaaaaaaa: uit \\u{1b}[2J\n"));

    let message = Message { text: "cy\nquit \x1b[2J".into(), now: true };
    let draft = Draft { run_id: "a".repeat(36), message };
    assert_eq!(press(&mut state, KeyCode::Enter), Some(Action::Send(draft)));
    type_in(&mut state, "js");
    assert_eq!(footer(&mut state), "Choose one of its runs to send a message to.");
}

#[test]
fn only_yes_cancels_and_only_the_run_that_was_asked_about() {
    let mut state = state();
    assert_eq!(type_in(&mut state, "cny"), None);
    assert_eq!(type_in(&mut state, "Gc"), None);
    assert_eq!(footer(&mut state), "This has already ended.");
    type_in(&mut state, "gc");
    assert_eq!(footer(&mut state), "Cancel run aaaaaaaa? y/n");
    state.set_rows(batch(None));
    assert_eq!(type_in(&mut state, "y"), Some(Action::Cancel("a".repeat(36))));

    state.mark_cancelling("b".repeat(36));
    assert_eq!(screen(&mut state, 80, 24).matches("stopping").count(), 3);
    type_in(&mut state, "c");
    let interrupt = KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL);
    assert_eq!(handle(&mut state, &Event::Key(interrupt)), Some(Action::Quit));
}
