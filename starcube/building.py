"""Python's door to building a warehouse."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cube.loading.load import Report
    from cube.model.in_python import Model


def load(
    warehouse: str | os.PathLike[str],
    model: str | os.PathLike[str] | Model,
    *,
    data: str | os.PathLike[str] | None = None,
    tune: bool = True,
    memory_limit: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> Report:
    """Build or rebuild a warehouse from a model. If anything fails, it stays as it was.

    The model's paths start at the folder `data`, by default the model's own.
    `tune=False` builds no aggregates. `progress` is told of each step as it starts.
    """
    from cube.loading import load as loading
    from cube.model.parse import parse_model
    from cube.model.yaml_file import read_yaml
    from cube.tuning.tune import Limits

    if isinstance(model, str | os.PathLike):
        file = Path(model).expanduser()
        definition, folder = parse_model(read_yaml(file)), file.parent
    else:
        definition, folder = model.definition(), model.folder
    return loading.load(
        locate(warehouse),
        definition,
        (folder if data is None else Path(data).expanduser()).absolute(),
        progress=progress or _quietly,
        memory_limit=memory_limit,
        limits=Limits() if tune else None,
    )


def tune(
    warehouse: str | os.PathLike[str],
    *,
    memory_limit: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> Report:
    """Rebuild the aggregates, as after another program changed the warehouse."""
    from cube.loading import load as loading

    return loading.tune(locate(warehouse), progress=progress or _quietly, memory_limit=memory_limit)


def locate(warehouse: str | os.PathLike[str]) -> Path:
    """The file itself, so that every name for it shares one lock and one cache."""
    return Path(warehouse).expanduser().resolve()


def _quietly(step: str) -> None:
    pass
