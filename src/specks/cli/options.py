"""A command's arguments and help, taken from the function that it calls, so that both are written once."""

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import docstring_parser
from cyclopts import Parameter

Run = Callable[..., int | None]
_POSITIONAL = {"model": str, "data": list[Path], "inputs": list[Path], "image": Path, "source": Path, "folder": Path}
"""Where one of these has no default, it is given without a name."""
_PATHS = ("out", "data", "sheet", "bands", "images")
_GROUPS = {
    "labels": "Reading labels",
    "overrides": "The plan",
    "start": "The pretrained trunk",
    "about": "Stored with the model",
}
"""Settings objects, each of whose fields is an option."""
_TYPES = {
    "model": str | None,
    "from_model": Annotated[str | None, Parameter(name="--from")],
    "outlines": Annotated[bool, Parameter(negative="--no-outlines")],
}
"""Where Python takes more than a command line can."""


def command(*verbs: Callable[..., Any], without: Collection[str] = ()) -> Callable[[Run], Run]:
    """Give `run(**options)` the parameters and help of `verbs`, after any keyword parameters of its own."""

    def decorate(run: Run) -> Run:
        parameters: dict[str, inspect.Parameter] = {}
        described: dict[str, str] = {}
        for function in (run, *verbs):
            for one in docstring_parser.parse(function.__doc__ or "").params:
                described.setdefault(one.arg_name, " ".join((one.description or "").split()))
        for function in (*verbs, run):
            for name, parameter in inspect.signature(function).parameters.items():
                if name not in ("progress", "options", *without) and (function is run or name not in parameters):
                    parameters[name] = _as_argument(parameter)
        signature = inspect.Signature(sorted(parameters.values(), key=lambda parameter: parameter.kind))

        def call(*arguments: Any, **options: Any) -> int | None:
            bound = signature.bind(*arguments, **options)
            bound.apply_defaults()
            return run(**bound.arguments)

        lines = (f"    {name}: {described[name]}\n" for name in parameters if name not in _GROUPS)
        call.__doc__ = f"{docstring_parser.parse(verbs[0].__doc__ or '').short_description}\n\nArgs:\n{''.join(lines)}"
        call.__signature__ = signature  # type: ignore[attr-defined]
        call.__annotations__ = {name: parameter.annotation for name, parameter in parameters.items()}
        return call

    return decorate


def _as_argument(parameter: inspect.Parameter) -> inspect.Parameter:
    name, required = parameter.name, parameter.default is parameter.empty
    if required and name in _POSITIONAL:
        return parameter.replace(kind=parameter.POSITIONAL_ONLY, annotation=_POSITIONAL[name])
    annotation: Any = _TYPES.get(name, parameter.annotation)
    if parameter.default == ():  # an option that may be repeated
        annotation = tuple[str, ...]
    elif name in _GROUPS:
        annotation = Annotated[annotation, Parameter(name="*", group=_GROUPS[name])]
    elif name in _PATHS:
        annotation = Path if required else Path | None
    return parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=annotation)
