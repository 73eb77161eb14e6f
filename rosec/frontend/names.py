"""Names for nodes. Layers, profiles and diagnoses go by them, so each must stand for one node."""

from collections import Counter


class DistinctNames:
    def __init__(self) -> None:
        self._claims = Counter[str]()

    def claim(self, wish: str) -> str:
        """The wish itself the first time, and then `wish (2)` and so on."""
        while self._claims[wish]:
            self._claims[wish] += 1
            wish = f"{wish} ({self._claims[wish]})"
        self._claims[wish] = 1
        return wish
