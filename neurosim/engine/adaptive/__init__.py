"""Adaptive schedules, in which an item's next review depends on how its last one went."""
