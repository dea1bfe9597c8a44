"""SQL over cubes and operators."""
