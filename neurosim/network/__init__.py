"""Networks with weights: their graph, its validation, their files, and conversion from other libraries."""
