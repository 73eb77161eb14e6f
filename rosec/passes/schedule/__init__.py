"""Passes that choose a kernel's schedule, and the cost model that they share.

Costs are rough cycles, and serve only to rank choices. `passes/kernel` names the spaces of indices.
"""
