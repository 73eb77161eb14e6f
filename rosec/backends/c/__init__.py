"""Portable C99. It uses the heap, stdio and threads only where the library's IR does."""
