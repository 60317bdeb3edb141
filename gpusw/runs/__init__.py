"""Stored runs, and runs shared out over a Dask cluster."""
