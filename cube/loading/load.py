"""The two jobs that write: building a warehouse from a model, and tuning one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

from cube.loading.checks import Gap, check
from cube.model.definitions import ModelDefinition
from cube.schema import MODEL_ENTRY, Schema, stored_model
from cube.sources.manifest import Manifest, stamp
from cube.star.scope import Integrity
from cube.tuning.tune import Limits, Tuner
from warehouse.errors import StarcubeError
from warehouse.reading.tables import load_tables
from warehouse.storage import catalog, ownership
from warehouse.storage.cache import Cache
from warehouse.storage.files import file_errors
from warehouse.storage.identity import refuse_pending_log
from warehouse.storage.snapshot import Snapshot
from warehouse.storage.writer import writing

Progress = Callable[[str], None]


@dataclass
class Report:
    """What a load or a tuning did."""

    tables: dict[str, int] = field(default_factory=dict)
    """Rows loaded, by table."""
    gaps: list[Gap] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    cuboids: int = 0
    cache_bytes: int = 0
    seconds: float = 0.0

    def __str__(self) -> str:
        width = max(map(len, self.tables), default=0)
        digits = len(f"{max(self.tables.values(), default=0):,}")
        lines = [f"{name:<{width}}  {rows:>{digits},} rows" for name, rows in self.tables.items()]
        lines += map(str, self.gaps)
        lines += self.notes
        tuned = f", with {self.cuboids} cuboids in a cache of {self.cache_bytes / 1e6:,.1f} MB"
        return "\n".join(
            [*lines, f"Done in {self.seconds:.1f} s{tuned if self.cache_bytes else ''}."]
        )


def load(
    path: Path,
    model: ModelDefinition,
    folder: Path,
    *,
    progress: Progress,
    memory_limit: str | None = None,
    limits: Limits | None = Limits(),  # noqa: B008
) -> Report:
    """Build or rebuild a warehouse from the files in a model. No `limits` means no tuning."""
    started, report = perf_counter(), Report()
    with writing(path, memory_limit=memory_limit) as writer:
        with writer.change() as draft:
            additions = ownership.additions(draft, model.tables)
            report.notes += ownership.make_room(draft, model.tables)
            report.tables = load_tables(draft, list(model.tables.values()), folder, progress)
            progress("Checking keys and measures")
            report.gaps, complete = check(Schema(model, draft, Integrity()))
            report.notes += ownership.restore(draft, additions)
            ownership.claim(draft, model.tables)
            draft.entries[MODEL_ENTRY] = model.document
            progress("Saving")
        progress("The star is ready to query")
        try:
            with Snapshot(path, memory_limit=memory_limit, scratch=writer.scratch) as snapshot:
                if snapshot.identity != writer.identity:
                    raise StarcubeError("another program has changed the warehouse")
                _tune(snapshot, complete, report, progress, limits)
        except (StarcubeError, MemoryError) as error:
            cause = "out of memory; set a lower limit" if isinstance(error, MemoryError) else error
            report.notes.append(f"The star is loaded, but its aggregates are unfinished: {cause}")
    report.seconds = perf_counter() - started
    return report


def tune(
    path: Path,
    *,
    progress: Progress,
    memory_limit: str | None = None,
    limits: Limits = Limits(),  # noqa: B008
) -> Report:
    """Rebuild the cache for the warehouse as it now is."""
    started, report = perf_counter(), Report()
    with (
        writing(path, memory_limit=memory_limit) as writer,
        Snapshot(path, memory_limit=memory_limit, scratch=writer.scratch) as snapshot,
    ):
        refuse_pending_log(path)
        progress("Checking keys and measures")
        report.gaps, complete = check(Schema(stored_model(snapshot), snapshot, Integrity()))
        _tune(snapshot, complete, report, progress, limits)
    report.seconds = perf_counter() - started
    return report


def _tune(
    snapshot: Snapshot,
    complete: list[str],
    report: Report,
    progress: Progress,
    limits: Limits | None,
) -> None:
    model, cache = stored_model(snapshot), Cache(snapshot.path)
    label = stamp(snapshot.identity, model.document)
    manifest = Manifest(complete, {}, label)
    kinds = catalog.relations(snapshot.engine)
    if views := [name for name in model.tables if kinds.get(name) == "VIEW"]:
        raise StarcubeError(
            f"'{views[0]}' is now a view, whose rows can change unseen by aggregates"
        )
    with file_errors(f"write to {cache.folder}"):
        cache.publish(label, manifest)
        cache.keep_only([])
        if limits is None:
            return
        tuner = Tuner(Schema(model, snapshot, Integrity(complete)), cache, progress, limits)
        for star, layout in tuner.layouts(snapshot.path.stat().st_size):
            # Published step by step, so that readers gain early and a kill loses little.
            manifest.layouts[star] = layout
            cache.publish(label, manifest)
            sources = [source for each in manifest.layouts.values() for source in each.sources]
            report.cuboids = sum(source.is_cuboid for source in sources)
            report.cache_bytes = sum(map(cache.size, manifest.handles()))
