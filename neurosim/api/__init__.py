"""What users call: `run` and its `Result`, and the analyses of a result."""
