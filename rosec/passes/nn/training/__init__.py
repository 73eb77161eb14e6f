"""Losses and optimisers, written over `nn` like any operator."""
