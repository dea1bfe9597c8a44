"""Files and SQL turned into warehouse tables."""
