"""Back ends: each prints or interprets the intermediate form, and names no structure or query."""
