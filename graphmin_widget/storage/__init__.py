"""The run folder, its journal and its format, and what an opened run may be trusted to do."""
