"""The fast path's JIT compilation policy, and its access to Python object layouts."""
