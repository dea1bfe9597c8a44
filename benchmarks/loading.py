"""`starcube load` beside a plain DuckDB load, and a cold `starcube query` beside bare imports."""

import compileall
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median
from time import perf_counter

from benchmarks.data import TABLES

MODEL = Path(__file__).with_name("star.yml")
STARCUBE = str(Path(sys.executable).with_name("starcube"))

_PLAIN_LOAD = """
import duckdb, sys
with duckdb.connect(sys.argv[1]) as connection:
    for name in sys.argv[3:]:
        connection.read_parquet(f"{sys.argv[2]}/{name}.parquet").create(name)
"""


def time_loads(star: Path, plain: Path, warehouse: Path, runs: int) -> None:
    """Each load is a fresh process writing a new file. Starcube's may use 2 GB in all."""
    theirs, ours = [], []
    for _ in range(runs):
        plain.unlink(missing_ok=True)
        warehouse.unlink(missing_ok=True)
        shutil.rmtree(f"{warehouse}.cache", ignore_errors=True)
        theirs.append(_run([sys.executable, "-c", _PLAIN_LOAD, plain, star, *TABLES]))
        ours.append(_run([STARCUBE, "load", warehouse, MODEL, "--data", star]))
    seconds = [median(took for took, _ in each) for each in (theirs, ours)]
    cache = sum(each.stat().st_size for each in Path(f"{warehouse}.cache").iterdir())
    sizes = plain.stat().st_size / 1e6, (warehouse.stat().st_size + cache) / 1e6
    peaks = [max(peak for _, peak in each) for each in (theirs, ours)]
    print("| load | plain DuckDB | Starcube | ratio |\n|---|---|---|---|")
    for label, (a, b) in ("seconds", seconds), ("disk, MB", sizes), ("peak memory, MB", peaks):
        print(f"| {label} | {a:,.1f} | {b:,.1f} | {b / a:.1f}x |")


def time_cold_query(warehouse: Path, runs: int = 21) -> None:
    for package in "warehouse", "cube", "starcube":
        compileall.compile_dir(__import__(package).__path__[0], quiet=1)
    query = [STARCUBE, "query", warehouse, "-m", "revenue", "-r", "customer.nation"]
    commands = {
        "import duckdb, sqlglot": [sys.executable, "-c", "import duckdb, sqlglot"],
        "starcube query, grid": [*query, "-c", "time.year", "--totals"],
        "starcube query, csv": [*query, "-w", "time.year = 1997", "--format", "csv"],
    }
    rounds = [[_run(command)[0] for command in commands.values()] for _ in range(runs)]
    times = [median(each) for each in zip(*rounds, strict=True)]
    print("\n| cold start | ms | ratio |\n|---|---|---|")
    for label, seconds in zip(commands, times, strict=True):
        print(f"| {label} | {seconds * 1e3:.0f} | {seconds / times[0]:.2f}x |")


def _run(command: list[str | Path]) -> tuple[float, float]:
    """A command's seconds and peak resident megabytes."""
    started = perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        errors = process.stderr.read().decode() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status or "unfinished" in errors:
        sys.exit(errors)
    return perf_counter() - started, usage.ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    ) / 1e6
