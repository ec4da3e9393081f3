"""States specific to ranking metrics."""
