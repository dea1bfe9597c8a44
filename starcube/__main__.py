"""The start of the `starcube` command."""

import gc
import os


def main() -> None:
    # Arrow's own allocator reserves a gigabyte at once, which a limit on memory counts.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Imports make many objects and no garbage; searching them for cycles takes a fifth of a query.
    gc.disable()
    try:
        from starcube.cli.app import run
        from warehouse.engine import stop_statements_on_ctrl_c

        stop_statements_on_ctrl_c()
        gc.freeze()
        gc.enable()
        run()
    except KeyboardInterrupt:
        raise SystemExit(130) from None


if __name__ == "__main__":
    main()
