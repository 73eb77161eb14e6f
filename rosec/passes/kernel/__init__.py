"""Passes that form kernels and fuse them. None looks at a loop order."""
