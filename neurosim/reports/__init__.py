"""A run as its user sees it: the result, its plot and its printed table."""
