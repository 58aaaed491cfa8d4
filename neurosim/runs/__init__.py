"""Many blocks into tables: sharing out the work, summarising it and storing it."""
