"""Reading and writing what users bring and take away: tables, arrays, durations and dates."""
