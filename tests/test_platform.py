"""Rules that hold for the whole source."""

import ast
from collections import defaultdict
from pathlib import Path

import pytest

import specks


@pytest.fixture(scope="module")
def modules():
    package = Path(specks.__file__).parent
    return {file.relative_to(package).as_posix(): ast.parse(file.read_bytes()) for file in package.rglob("*.py")}


def test_no_class_name_is_defined_twice(modules):
    homes = defaultdict(list)
    for name, tree in modules.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(name)
    assert len(homes) > 100 and {name: files for name, files in homes.items() if len(files) > 1} == {}
