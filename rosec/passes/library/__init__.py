"""Passes that build the library around the lowered networks: its entries, objects and checks."""
