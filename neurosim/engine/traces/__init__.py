"""Traces: items that are each held by neurons of their own."""
