"""Input validators for labels and class scores."""
