"""Live and replayed sessions."""
