"""Review logs: reading each format, and describing a log without a model."""
