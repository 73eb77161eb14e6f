"""Passes that choose tiles, layouts and lanes, and the cost model that they share."""
