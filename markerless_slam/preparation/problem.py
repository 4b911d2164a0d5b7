"""What a check finds."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Problem:
    """`remedy` holds the values, by their dotted keys under the member, that put it right."""

    member: str
    text: str
    remedy: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        steps = " and ".join(f"{key} to {value}" for key, value in self.remedy.items())
        return f"{self.member}: {self.text}" + (f"; set {steps}" if steps else "")
