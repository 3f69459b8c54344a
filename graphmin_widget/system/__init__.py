"""Files, processes and memory. Nothing here knows about graphs."""
