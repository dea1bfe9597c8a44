"""Filtering and merging columns of integer codes and numbers, in NumPy. Knows no SQL."""
