"""Paging through five million cells, in a process of its own so that its memory can be measured."""

import resource
import sys
from time import perf_counter

import starcube

MEMORY_LIMIT = "500MB"


def main(warehouse: str) -> None:
    with starcube.connect(warehouse, memory_limit=MEMORY_LIMIT) as shop:
        view = shop.cube().view("revenue").rows("customer.city", "part.brand", "time.quarter")
        started = perf_counter()
        cursor = view.sort("-units").cursor(page_size=1000)
        ran = perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
            1e6 if sys.platform == "darwin" else 1e3
        )
        tokens = [cursor.token for _ in cursor.pages()]
        resumed = []
        for token in tokens[0], tokens[-2]:
            started = perf_counter()
            next(shop.resume(token).pages()).to_pylist()
            resumed.append((perf_counter() - started) * 1e3)
    print("\n| paging | cells | to run, s | peak memory, MB | page 2, ms | last page, ms |")
    print("|---" * 6 + "|")
    figures = f"{len(cursor):,} | {ran:.1f} | {peak:,.0f} | {resumed[0]:.1f} | {resumed[1]:.1f}"
    print(f"| by token | {figures} |")


if __name__ == "__main__":
    main(sys.argv[1])
