"""Writing zarr stores: recordings and results."""
