#!/usr/bin/env python3
"""Draws top.svg from `relay top` in tmux, while the real agent CLIs work with a scripted model.

usage: docs/images/top.py     (after `cargo build` and `tests/rig/install`)
"""

import html
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
TESTS = HERE.parents[1] / "tests"
COLUMNS, ROWS = 109, 11
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 20, 14
BACKGROUND, FOREGROUND = "#1b1f27", "#d8dee9"
COLOURS = {1: "#f47b85", 2: "#8fd18a", 3: "#e8c872", 6: "#6cc9dc"}


def run(*command: str, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def project(name: str, codex: str = "", claude: str = "") -> Path:
    """Make a repository whose instruction files script the model."""
    folder = shutil.copytree(TESTS / "real/guides/calendar", Path.home() / name)
    (folder / "AGENTS.md").write_text(codex)
    (folder / "CLAUDE.md").write_text(claude)
    run("git", "init", "--quiet", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Start", cwd=folder)
    return folder


def start_runs() -> None:
    for name, *request in (
        ("website", "-m", "pi", "Summarise the open TODOs"),
        ("shop", "-m", "claude", "--check", "node --test", "Port the tests to Vitest"),
        ("billing", "-m", "codex", "--role", "reviewer", "Review the refund logic"),
    ):
        # The second fails its check.
        subprocess.run(["relay", "run", *request], cwd=project(name), check=False)
    # The project's tests wait while this file exists.
    (Path.home() / "hold").touch()
    race = ("-m", "codex", "-m", "claude", "--check", "node --test", "Fix the leap year bug")
    calendar = project("calendar", codex="MOCK:SHELL echo >>dates.js", claude="MOCK:SHELL node --test")
    run("relay", "run", "--detach", *race, cwd=calendar)


def capture(program: str) -> str:
    tmux = (program, "-u", "-S", str(Path.home() / "tmux.sock"), "-f", "/dev/null")
    run(*tmux, "new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), "relay", "top")
    try:
        for _ in range(240):
            screen = run(*tmux, "capture-pane", "-p", "-e", "-N")
            if screen.count("node --test") == 2:
                return screen
            time.sleep(0.5)
        sys.exit(f"the race did not get under way:\n{screen}")
    finally:
        run(*tmux, "kill-server")


def shapes(screen: str) -> Iterator[str]:
    """Turn text with SGR escapes into SVG elements. A style lasts across lines, as in a terminal."""
    colour, modes = FOREGROUND, set[int]()
    for row, line in enumerate(screen.splitlines()):
        column, y = 0, MARGIN + row * CELL_HEIGHT
        for escape, text in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", line):
            for code in re.findall(r"38;5;\d+|\d+", escape):
                if code.startswith("38;5;"):
                    colour = COLOURS[int(code[5:])]
                elif code in ("0", "39"):
                    colour, modes = FOREGROUND, modes if code == "39" else set()
                else:
                    modes.add(int(code))
            fill = colour
            if text and 7 in modes:
                box = f'x="{x_of(column)}" y="{y}" width="{len(text) * CELL_WIDTH:.1f}" height="{CELL_HEIGHT}"'
                yield f'<rect {box} fill="{colour}"/>'
                fill = BACKGROUND
            style = ' font-weight="bold"' * (1 in modes) + ' opacity=".6"' * (2 in modes)
            # Each phrase has its own place and width, so that the columns line up in any font.
            for phrase in re.finditer(r"\S+( \S+)*", text):
                place = f'x="{x_of(column + phrase.start())}" y="{y + 15}"'
                width = f'textLength="{len(phrase[0]) * CELL_WIDTH:.1f}"'
                yield f'<text {place} {width} fill="{fill}"{style}>{html.escape(phrase[0])}</text>'
            column += len(text)


def x_of(column: int) -> str:
    return f"{MARGIN + column * CELL_WIDTH:.1f}"


def picture(screen: str) -> str:
    width, height = round(COLUMNS * CELL_WIDTH) + 2 * MARGIN, ROWS * CELL_HEIGHT + 2 * MARGIN
    size = f'width="{width}" height="{height}"'
    font = 'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="14"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {height}" {font}>'
    return "\n".join([start, f'<rect {size} rx="8" fill="{BACKGROUND}"/>', *shapes(screen), "</svg>\n"])


def main() -> None:
    if sys.argv[1:2] != ["--in-rig"]:
        tmux = shutil.which("tmux") or sys.exit("this needs tmux")
        os.execv(TESTS / "rig/run", ["run", "python", "-B", str(HERE / "top.py"), "--in-rig", tmux])
    start_runs()
    try:
        (HERE / "top.svg").write_text(picture(capture(sys.argv[2])))
    finally:
        run("relay", "runs", "cancel", cwd=Path.home() / "calendar")


if __name__ == "__main__":
    main()
