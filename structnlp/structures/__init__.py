"""One file for each structure: its recurrence and its distribution."""
