"""Run the ordinary commands on the folder under review, each in a process of its own."""

import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import asdict, replace

from specks.app.workspace import Workspace
from specks.labels import LabelOptions


def as_options(values: Mapping[str, object]) -> list[str]:
    options = []
    for name, value in values.items():
        flag = f"--{name.replace('_', '-')}"
        for one in value if isinstance(value, tuple) else (value,):
            if one is not None and one is not False:
                options.append(flag if one is True else f"{flag}={one}")
    return options


def label_options(workspace: Workspace) -> dict[str, object]:
    """Those that differ from the defaults, and the file of edits."""
    options = replace(workspace.opened.options, edits=workspace.store.file.absolute())
    defaults = asdict(LabelOptions())
    return {name: value for name, value in asdict(options).items() if value != defaults[name]}


def start(verb: str, workspace: Workspace, options: Mapping[str, object]) -> "subprocess.Popen[str]":
    """Its messages and its output come on `stdout`. Writing there also ends it, should this process be killed."""
    # -P keeps the working directory, which may be a stranger's data, off the path of imports.
    command = [sys.executable, "-P", "-m", "specks", verb, str(workspace.opened.folder.absolute())]
    plain = {"SPECKS_LOG_SECONDS": "0.5", "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1", "TTY_COMPATIBLE": "0"}
    return subprocess.Popen(
        [*command, *as_options(options)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | plain,
        encoding="utf-8",
        errors="replace",
    )


def last_words(lines: list[str]) -> str:
    """Why a command failed."""
    starts = [index for index, line in enumerate(lines) if line.startswith("specks: ")]
    return " ".join(lines[starts[-1] :]).removeprefix("specks: ") if starts else "\n".join(lines[-6:])
