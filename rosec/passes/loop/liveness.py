"""When each buffer of a function is in use."""

from xdsl.ir import Block, Operation, SSAValue


class Liveness:
    """Numbers the operations in program order. A loop or branch spans those inside it."""

    def __init__(self, block: Block) -> None:
        self._spans: dict[Operation, tuple[int, int]] = {}
        self.end = 0
        self._number(block)

    def _number(self, block: Block) -> None:
        for op in block.ops:
            self.end = first = self.end + 1
            for region in op.regions:
                self._number(region.block)
            self._spans[op] = first, self.end

    def time_of(self, op: Operation) -> int:
        return self._spans[op][0]

    def lifetime(self, buffer: SSAValue) -> tuple[int, int]:
        """A use inside a loop keeps a buffer from outside it alive through the whole loop."""
        owner = buffer.owner
        home, born = (
            (owner, (0, 0)) if isinstance(owner, Block) else (owner.parent, self._spans[owner])
        )
        assert home is not None
        users = [home.find_ancestor_op_in_block(use.operation) for use in buffer.uses]
        spans = [self._spans[user] for user in users if user] or [born]
        return min(first for first, _ in spans), max(last for _, last in spans)
