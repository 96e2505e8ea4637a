"""One thing that is not as it should be."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from meter.pricing.money import EXACT, plain


@dataclass(frozen=True)
class Finding:
    place: str
    expected: str
    actual: str

    @property
    def difference(self) -> str | None:
        """Actual minus expected, where both are numbers."""
        try:
            return plain(EXACT.subtract(Decimal(self.actual), Decimal(self.expected)))
        except ArithmeticError:
            return None

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "difference": self.difference}
