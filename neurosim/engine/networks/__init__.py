"""Networks with weights: their forward and backward passes, and their metrics."""
