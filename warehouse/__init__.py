"""Storage, the engine and file readers. Knows nothing of cubes."""
