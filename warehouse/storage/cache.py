"""The folder of derived files beside a warehouse. Anything in it may vanish at any time."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlglot import exp

from warehouse import sql
from warehouse.engine import Engine
from warehouse.storage.files import published
from warehouse.storage.identity import file_state

_MANIFEST = "manifest.json"
_SUFFIX = ".duckdb"


class Cache:
    """Immutable DuckDB files, and a manifest that says which warehouse they were made from."""

    def __init__(self, warehouse: Path) -> None:
        self._warehouse = warehouse
        self.folder = Path(f"{warehouse}.cache")
        self._manifest = self.folder / _MANIFEST

    def state(self) -> str | None:
        """A token that changes whenever a manifest is published."""
        return file_state(self._manifest)

    def read(self, stamp: str) -> Any:
        """What was published under this stamp, or None."""
        try:
            manifest = json.loads(self._manifest.read_bytes())
            return manifest["contents"] if manifest["stamp"] == stamp else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def publish(self, stamp: str, contents: Any) -> None:
        with published(self.prepare() / _MANIFEST) as draft:
            draft.write_text(json.dumps({"stamp": stamp, "contents": contents}))

    def prepare(self) -> Path:
        """The folder, open only to those who may read the warehouse."""
        mode = self._warehouse.stat().st_mode
        access = 0o700 | (mode & 0o066) | (mode & 0o044) >> 2
        self.folder.mkdir(mode=access, exist_ok=True)
        if self.folder.stat().st_uid == os.getuid():
            self.folder.chmod(access)
        return self.folder

    @contextmanager
    def new_file(self, engine: Engine, label: str, scratch: Path, **options: int) -> Iterator[str]:
        """Attach an empty file under a fresh name, and move it into the cache once it is filled."""
        file = f"{label}_{os.urandom(4).hex()}"
        draft = scratch / (file + _SUFFIX)
        engine.attach(draft, file, writable=True, **options)
        yield file
        engine.detach(file)
        shutil.move(draft, self.prepare() / draft.name)

    def table(self, engine: Engine, file: str, name: str) -> exp.Table:
        """A table in one of the files, which is attached the first time."""
        if file not in engine.attached:
            engine.attach(self.folder / (file + _SUFFIX), file)
        return sql.table(name, file)

    def size(self, file: str) -> int:
        return (self.folder / (file + _SUFFIX)).stat().st_size

    def remove(self, file: str) -> None:
        (self.folder / (file + _SUFFIX)).unlink(missing_ok=True)

    def keep_only(self, files: Iterable[str]) -> None:
        """Delete the other derived tables. Readers that have one open keep reading it."""
        kept = set(files)
        for path in self.folder.glob(f"*{_SUFFIX}"):
            if path.stem not in kept:
                path.unlink(missing_ok=True)
