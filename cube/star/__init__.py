"""The model bound to the warehouse's tables: names resolved, joins known."""
