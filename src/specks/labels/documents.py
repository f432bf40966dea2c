"""A label file, parsed when first asked and at most once."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import yaml
from defusedxml import DefusedXmlException, ElementTree

from specks.core.errors import SpecksError

MAX_BYTES = 512 * 2**20
MAX_YAML_BYTES = 2**20
_TOO_DEEP = "It is nested hundreds of levels deep, which no label format is. Export the labels again."


class Document:
    """Lazy parsers of one file. Each raises `SpecksError` with the cause; the caller adds the file's name."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def _bytes(self, limit: int = MAX_BYTES) -> bytes:
        try:
            if (size := self.path.stat().st_size) > limit:
                raise SpecksError(f"It holds {size / 2**20:.0f} MB, and the limit is {limit >> 20} MB. Divide it.")
            return self.path.read_bytes()
        except OSError as error:
            raise SpecksError(f"It cannot be read: {error.strerror}.") from None

    @cached_property
    def text(self) -> str:
        try:
            return self._bytes().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise SpecksError("It is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8').") from None

    @property
    def lines(self) -> list[tuple[int, str]]:
        """The lines that hold something other than a comment, stripped, with their numbers."""
        stripped = enumerate((line.strip() for line in self.text.splitlines()), 1)
        return [(number, line) for number, line in stripped if line and not line.startswith("# ") and line != "#"]

    @cached_property
    def json(self) -> Any:
        try:
            return json.loads(self._bytes())
        except RecursionError:
            raise SpecksError(_TOO_DEEP) from None
        except ValueError as error:
            raise SpecksError(f"It is not valid JSON: {error}. Correct it, or export it again.") from None

    @cached_property
    def xml(self) -> Element:
        """The root, with tags in lower case and without namespaces."""
        try:
            root = ElementTree.fromstring(self._bytes().lstrip())
        except DefusedXmlException:
            raise SpecksError("It declares XML entities, which specks does not expand. Remove its DOCTYPE.") from None
        except (ParseError, ValueError, LookupError) as error:
            raise SpecksError(f"It is not valid XML: {error}. Correct it, or export it again.") from None
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()
        return root

    @cached_property
    def yaml(self) -> Any:
        """The content with every scalar as text, so that a class called `no` or `01` keeps its name."""
        try:
            return yaml.load(self._bytes(MAX_YAML_BYTES), yaml.BaseLoader)
        except RecursionError:
            raise SpecksError(_TOO_DEEP) from None
        except yaml.YAMLError as error:
            raise SpecksError(f"It is not valid YAML: {' '.join(str(error).split())}. Correct it.") from None
