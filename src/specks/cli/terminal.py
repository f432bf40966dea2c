"""Messages and progress go to stderr; results go to stdout. Users' text is never read as markup."""

import io
import json
import os
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Self

from rich import box
from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Table

from specks.core.progress import Progress

LOG_SECONDS = float(os.environ.get("SPECKS_LOG_SECONDS", 15))
"""Between the lines of progress in a log."""


def _console(stderr: bool) -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, its code page lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def say(message: str) -> None:
    _console(stderr=True).print(message, soft_wrap=True)


def show(text: str) -> None:
    _console(stderr=False).print(text, soft_wrap=True)


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """The first `text_columns` are text and the rest numbers. None shows as a dash, a float with three decimals."""
    table = Table(box=box.SIMPLE_HEAD)
    for index, title in enumerate(header):
        table.add_column(title, justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*("-" if v is None else f"{v:.3f}" if isinstance(v, float) else str(v) for v in row))
    _console(stderr=False).print(table)


class TerminalProgress(Progress):
    """A bar with the time left on a terminal, and an occasional line in a log. Use it in a `with` block."""

    def __init__(self) -> None:
        self._console = _console(stderr=True)
        self._bar = Bar(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[text]}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            disable=not self._console.is_terminal,
        )
        self._row = self._bar.add_task("", total=1, text="", visible=False)
        self._task = ""
        self._began = (0.0, 0.0)
        self._logged = 0.0

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    def update(self, task: str, fraction: float, detail: str = "") -> None:
        now = time.monotonic()
        if task != self._task:
            self._task, self._began, self._logged = task, (now, fraction), now
        text = f"{fraction:4.0%} {detail}"
        if fraction > self._began[1]:
            left = round((now - self._began[0]) * (1 - fraction) / (fraction - self._began[1]))
            text += f"  {left // 60}:{left % 60:02} left"
        self._bar.update(self._row, description=task, completed=fraction, text=text, visible=True)
        if not self._console.is_terminal and now - self._logged > LOG_SECONDS:
            self._logged = now
            self.say(f"{task} {text}")
