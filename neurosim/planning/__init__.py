"""The best times to practise."""
