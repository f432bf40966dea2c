"""The terminal. Each command parses its arguments, calls the function of the same name and prints."""

import atexit
import gc
import sys
from collections.abc import Sequence

from cyclopts import App, Parameter

from specks.core.errors import SpecksError
from specks.core.version import __version__

COMMANDS = {
    "demo": "Count simulated oocysts, to see what specks does.",
    "inspect": "Show what a data set holds and what is wrong with it.",
    "convert": "Write a data set's labels in another format.",
    "train": "Train a model on labelled images.",
    "evaluate": "Score a model against labels.",
    "predict": "Find and count objects in images.",
    "explain": "Show where a model looked, and how sure it is.",
    "report": "Turn counts into a result for each specimen.",
    "review": "Label and correct in the browser.",
    "models": "List the bundled models.",
}


def build_app() -> App:
    app = App(
        name="specks",
        help="Find, classify and count small things in biomedical images.",
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_int_as_exit_code_else_zero",
    )
    for order, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"specks.cli.{name}:run", name=name, help=summary, sort_key=order)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    gc.set_threshold(50_000)  # at the default, collecting takes a seventh of the time of imports
    atexit.register(gc.freeze)  # a last collection of all that was imported takes a tenth of a second
    try:
        sys.exit(build_app()(arguments))
    except (SpecksError, OSError) as error:
        print(f"specks: {error}", file=sys.stderr)
        sys.exit(1)
