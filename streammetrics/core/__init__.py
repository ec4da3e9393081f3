"""The metric base class, with its parameters, buffered state and transactions."""
