"""Runs jobs on the user's Dask cluster. Only `host`, which runs there, imports Dask."""
