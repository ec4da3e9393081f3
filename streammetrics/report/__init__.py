"""Results as tables, flat dicts and plots."""
