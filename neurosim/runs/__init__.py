"""Running many replicates, and collecting them into tables.

A `study` lists the jobs of a scenario's cells. `executors` simulate them in `blocks`, here or on a `cluster`. `collect`
hands each block to the summary (`tables`) and to a store: memory (`stores`), or the `shards` of a run `folder`.
"""
