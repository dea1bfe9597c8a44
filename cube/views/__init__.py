"""Views: what users ask, and the results and cursors that they get."""
