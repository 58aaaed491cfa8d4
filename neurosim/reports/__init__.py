"""Charts, pages and printouts. They are given finished tables, and never start a run."""
