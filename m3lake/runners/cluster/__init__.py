"""Runs the same tasks on the workers of a Dask cluster."""
