"""Results as grids, files, frames and charts."""
