"""The buffer of small calls, and its compiled flush."""
