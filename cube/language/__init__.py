"""The SQL expressions that users write in models and queries."""
