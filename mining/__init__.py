"""Operators that mine cube views."""
