"""Ridge in its dual form, for many voxels and few volumes."""
