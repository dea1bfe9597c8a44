"""From a query to one SQL statement."""
