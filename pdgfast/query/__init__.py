"""Questions to one distribution."""
