"""Paired comparisons between schedules and between the cells of a sweep."""
