"""The kinds of `[schedules.NAME]` table, and the timetables that the engine takes."""
