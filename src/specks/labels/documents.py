"""A label file, parsed when first asked and at most once."""

import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import yaml
from defusedxml import DefusedXmlException, ElementTree

from specks.core.errors import SpecksError

MAX_BYTES = 512 * 2**20
MAX_YAML_BYTES = 2**20


class Document:
    """Lazy parsers of one file. Each raises `SpecksError` with the cause; the caller adds the file's name."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def _parsed(self, language: str, parse: Callable[[bytes], Any], limit: int = MAX_BYTES) -> Any:
        try:
            check_size(self.path.stat().st_size, limit)
            return parse(self.path.read_bytes())
        except OSError as error:
            problem = f"It cannot be read: {error.strerror}."
        except UnicodeDecodeError:
            problem = "It is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')."
        except RecursionError:
            problem = "It is nested hundreds of levels deep, which no label format is. Export the labels again."
        except DefusedXmlException:
            problem = "It declares XML entities, which specks does not expand. Remove its DOCTYPE."
        except (ValueError, LookupError, ParseError, yaml.YAMLError) as error:
            problem = f"It is not valid {language}: {' '.join(str(error).split())}. Correct it, or export it again."
        raise SpecksError(problem)

    @cached_property
    def text(self) -> str:
        return self._parsed("text", lambda data: data.decode("utf-8-sig"))

    @property
    def lines(self) -> list[tuple[int, str]]:
        """The lines that hold something other than a comment, stripped, with their numbers."""
        stripped = enumerate((line.strip() for line in self.text.splitlines()), 1)
        return [(number, line) for number, line in stripped if line and not line.startswith("# ") and line != "#"]

    @cached_property
    def json(self) -> Any:
        return self._parsed("JSON", json.loads)

    @cached_property
    def xml(self) -> Element:
        """The root, with tags in lower case and without namespaces."""
        root = self._parsed("XML", lambda data: ElementTree.fromstring(data.lstrip()))
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()
        return root

    @cached_property
    def yaml(self) -> Any:
        """The content with every scalar as text, so that a class called `no` or `01` keeps its name."""
        return self._parsed("YAML", lambda data: yaml.load(data, yaml.BaseLoader), MAX_YAML_BYTES)


def check_size(size: int, limit: int = MAX_BYTES) -> None:
    """Refuse a label file, or what an archive unpacks to, that is over the limit."""
    if size > limit:
        raise SpecksError(f"It holds {size / 2**20:.0f} MB, and the limit is {limit >> 20} MB. Divide it.")
