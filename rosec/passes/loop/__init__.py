"""Passes on loops over flat buffers."""
