"""A generated retail star to try Starcube on."""
