"""Choosing and building what the cache holds."""
