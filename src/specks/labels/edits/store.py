"""The SQLite file of a review. What a transaction wrote is on the disk when it returns."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from threading import RLock
from typing import Any, Literal, Self, TypeVar

from pydantic import TypeAdapter

from specks.core.errors import SpecksError
from specks.core.output import REVIEW
from specks.core.stored import FORMAT_VERSION
from specks.labels.edits import migration
from specks.labels.edits.records import ImageState, Item, Key, Settings

DEFAULT_PLACE = Path(REVIEW, "review.sqlite")

Record = TypeVar("Record")

_APPLICATION = int.from_bytes(b"spks")
_TABLES = (
    "settings (content TEXT NOT NULL)",
    "pictures (image TEXT, frame INTEGER, content TEXT NOT NULL, PRIMARY KEY (image, frame))",
    "history (time TEXT NOT NULL, author TEXT NOT NULL CHECK (author IN ('person', 'model')), model TEXT, "
    "image TEXT, frame INTEGER, revision INTEGER, content TEXT NOT NULL)",
)
_PICTURE, _SETTINGS = TypeAdapter(ImageState), TypeAdapter(Settings)
_STEP = TypeAdapter(dict[str, bool | list[str] | list[Item]])


class Store:
    """An open file of edits. Threads may share one, and processes may each open their own."""

    def __init__(self, file: Path, *, create: bool = False) -> None:
        self.file, self._lock = file, RLock()
        with self._naming():
            if create and not file.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
            elif not file.stat().st_size:
                raise SpecksError(
                    f"{file} is empty, so the edits that it held are lost. Restore a copy of it, or delete it to go "
                    "on without them."
                )
            # By path, as SQLite refuses the URI of a Windows share.
            self._sql = sqlite3.connect(file.absolute(), timeout=30, isolation_level=None, check_same_thread=False)
        try:
            self._run("PRAGMA synchronous = EXTRA")
            if create:
                self._lay_out()
            self._check_version()
        except SpecksError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._sql.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Lock the file for a block of reads and writes, which is saved whole or not at all."""
        with self._lock:
            self._run("BEGIN IMMEDIATE")
            try:
                yield
                self._run("COMMIT")
            finally:
                self._sql.rollback()

    def picture(self, key: Key) -> ImageState | None:
        rows = self._read(_PICTURE, migration.picture, "pictures WHERE image = ? AND frame = ?", *key)
        return rows[0] if rows else None

    def pictures(self) -> list[ImageState]:
        return self._read(_PICTURE, migration.picture, "pictures")

    def settings(self) -> Settings:
        return (self._read(_SETTINGS, migration.settings, "settings") or [Settings()])[0]

    def write(self, old: ImageState, new: ImageState) -> None:
        """Save an image's new state, and log what a person changed. Call it in a transaction."""
        self._upgrade()
        self._put_picture(new)
        if new.revision != old.revision:
            before = {item.id: item for item in old.items}
            items = [item for item in new.items if before.pop(item.id, None) != item]
            step = _STEP.dump_json(
                {"done": new.is_finished, "items": items, "removed": list(before)}, exclude_defaults=True
            )
            self._log("person", *new.key, new.revision, step.decode())

    def write_settings(self, settings: Settings, author: Literal["person", "model"] = "person") -> None:
        """Save the settings. Call it in a transaction."""
        self._upgrade()
        self._log(author, None, None, None, self._put_settings(settings))

    def checks(self) -> dict[str, str]:
        """Return the answers of spot checks as JSON texts, by their keys."""
        has_table = self._run("SELECT 1 FROM sqlite_master WHERE name = 'checks'")
        return dict(self._run("SELECT key, content FROM checks")) if has_table else {}

    def put_check(self, key: str, content: str) -> None:
        """Save one answer of a spot check, in place of any under that key."""
        self._run("CREATE TABLE IF NOT EXISTS checks (key TEXT PRIMARY KEY, content TEXT NOT NULL)")
        self._run("REPLACE INTO checks VALUES (?, ?)", key, content)

    def _put_picture(self, state: ImageState) -> None:
        content = _PICTURE.dump_json(state, exclude_defaults=True).decode()
        self._run("REPLACE INTO pictures VALUES (?, ?, ?)", *state.key, content)

    def _put_settings(self, settings: Settings) -> str:
        content = _SETTINGS.dump_json(settings).decode()
        self._run("REPLACE INTO settings (rowid, content) VALUES (1, ?)", content)
        return content

    def _log(self, *cells: object) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self._run("INSERT INTO history VALUES (?, ?, NULL, ?, ?, ?, ?)", now, *cells)

    def _upgrade(self) -> None:
        """Bring an older file to today's format, as part of the first transaction that writes to it."""
        if self._run("PRAGMA user_version") != [(FORMAT_VERSION,)]:
            for state in self.pictures():
                self._put_picture(state)
            self._put_settings(self.settings())
            self._run(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _lay_out(self) -> None:
        with self.transaction():
            if not self._run("SELECT 1 FROM sqlite_master"):
                for table in _TABLES:
                    self._run(f"CREATE TABLE {table}")
                self._run(f"PRAGMA application_id = {_APPLICATION}")
                self._run(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _check_version(self) -> None:
        if self._run("PRAGMA application_id") != [(_APPLICATION,)]:
            raise SpecksError(f"{self.file} is not a file of edits from 'specks review'. Give another with --edits.")
        if (version := self._run("PRAGMA user_version")[0][0]) > FORMAT_VERSION:
            raise SpecksError(f"{self.file} has format version {version}, from a later specks. Upgrade to open it.")

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._lock, self._naming():
            return self._sql.execute(statement, values).fetchall()

    def _read(
        self, schema: TypeAdapter[Record], migrate: Callable[[Any], Any], rows: str, *key: object
    ) -> list[Record]:
        found = self._run(f"SELECT content, user_version FROM pragma_user_version, {rows}", *key)
        try:
            return [
                schema.validate_json(text if version == FORMAT_VERSION else json.dumps(migrate(json.loads(text))))
                for text, version in found
            ]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise SpecksError(f"{self.file} is damaged. Restore a copy of it.") from error

    @contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise SpecksError(
                f"{self.file}: {getattr(error, 'strerror', error)}. Check the file and its disk, "
                "or keep the edits elsewhere with --edits."
            ) from error
