"""Refusals in the words of the page, in place of those of the command line, Python or the API."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from specks.assays.quantities import MEANINGS

_WORDS = MEANINGS | {
    "factor": "the factor",
    "coverage": "the share that the images cover",
    "field_number": "the eyepiece's field number",
    "concentration": "the concentration",
    "dilution": "the dilution",
    "volume_ul": "the volume of an image",
    "pixel_size": "the pixel size",
    "pixel_size_um": "the pixel size (press M)",
    "layout": "the layout",
}
_RULES = {
    "greater_than": "must be above {gt:g}",
    "greater_than_equal": "must be {ge:g} or more",
    "less_than_equal": "must be {le:g} or less",
    "int_from_float": "must be a whole number",
    "int_parsing": "must be a whole number",
    "float_parsing": "must be a number",
    "float_type": "must be a number",
    "finite_number": "must be a number",
    "missing": "is missing",
    "literal_error": "must be {expected}",
}


def plain_words(message: str) -> str:
    """Return a message with the names of columns and options replaced by what they mean."""
    message = re.sub(r" \([^()]*--\w[^()]*\)| Press Check in [^.]*\.| in 'specks review'", "", message)
    message = re.sub(
        r"(?<![\w./-])\w+_(g|ml|mm|ul|um|number)(?![\w/-]|\.\w)", lambda m: _WORDS.get(m[0], m[0]), message
    )
    message = re.sub(
        r"(?<![\w-])--([a-z][\w-]*)",
        lambda match: _WORDS.get(match[1].replace("-", "_"), "the " + match[1].replace("-", " ")),
        message,
    )
    return "The " + message[4:] if message.startswith("the ") else message


def invalid_value(fault: Mapping[str, Any]) -> str:
    """Describe one of pydantic's errors."""
    name = next((part for part in reversed(fault["loc"]) if isinstance(part, str)), "the request")
    rule = (
        _RULES[fault["type"]].format(**fault.get("ctx", {}))
        if fault["type"] in _RULES
        else f"is not valid: {fault['msg']}"
    )
    return plain_words(f"{_WORDS.get(name, name)} {rule}.")


def file_fault(error: OSError) -> str:
    name = Path(error.filename).name if isinstance(error.filename, str | Path) else "A file"
    if isinstance(error, FileNotFoundError):
        return f"{name} is no longer there. It was moved, renamed or deleted, or its drive is not connected."
    return f"{name} cannot be used: {error.strerror or error}."
