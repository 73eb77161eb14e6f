"""Passes that call microkernels, and that shrink a static arena."""
