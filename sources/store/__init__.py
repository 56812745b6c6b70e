"""Reading zarr stores: recordings, live runs and results."""
