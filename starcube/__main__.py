"""The start of the `starcube` command."""

import gc


def main() -> None:
    # Imports make many objects and no garbage; searching them for cycles takes a fifth of a query.
    gc.disable()
    from starcube.cli.app import run

    gc.freeze()
    gc.enable()
    run()


if __name__ == "__main__":
    main()
