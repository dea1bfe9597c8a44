"""Members as trees, and selections of them."""
