"""A case is a graph, its inputs and its settings. It is immutable, and edits make new ones."""
