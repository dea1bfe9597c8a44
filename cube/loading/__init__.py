"""Building a warehouse from a model."""
