"""What voxelwise models of words need besides their fit."""
