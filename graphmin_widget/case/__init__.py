"""A case is a graph, its inputs and its settings. Everything here is immutable data."""
