"""What a user might pick instead. Each module imports its own package, which may be missing."""
