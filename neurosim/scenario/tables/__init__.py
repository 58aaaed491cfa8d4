"""The tables of a scenario, such as `[forgetting]` and `[network]`: their keys, bounds and descriptions."""
