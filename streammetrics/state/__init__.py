"""The state types. Each implements merging, reverting and serialization once."""
