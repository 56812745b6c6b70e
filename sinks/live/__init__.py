"""Recording and publishing a live run, and standing in for a device."""
