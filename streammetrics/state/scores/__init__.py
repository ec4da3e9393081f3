"""Sorted distinct scores with their weights."""
