"""Fitting: from study tables and review logs to the parameters of traces, and how well those predict."""
