"""Ridge for many voxels and few volumes, solved from the samples rather than from moments."""
