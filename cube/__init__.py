"""The model, views, planner, aggregates and cursors."""
