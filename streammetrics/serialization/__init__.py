"""The serialization format."""
