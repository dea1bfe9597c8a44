"""The `starcube` command."""
