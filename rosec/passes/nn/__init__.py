"""Passes on whole tensors, before any loop nest exists."""
