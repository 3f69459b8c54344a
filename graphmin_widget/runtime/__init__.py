"""Makes a case live in this process: torch's global state, devices, and running it eagerly."""
