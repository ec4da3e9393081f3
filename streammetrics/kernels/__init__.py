"""JIT compilation and its cache, portable float arithmetic, and threads."""
