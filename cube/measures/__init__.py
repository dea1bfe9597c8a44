"""Measures as formulas over mergeable parts."""
