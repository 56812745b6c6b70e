"""The Qt viewer. Importing this package, `messages` or `display` does not load Qt."""
