"""Support for tensors on an accelerator."""
