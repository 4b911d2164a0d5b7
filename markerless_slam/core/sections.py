"""The parts that all sections of users' YAML files are made of."""

from typing import Annotated

from msgspec import Meta, Struct

Positive = Annotated[float, Meta(gt=0, lt=1e6)]
Finite = Annotated[float, Meta(gt=-1e6, lt=1e6)]
Triple = tuple[Finite, Finite, Finite]


class Section(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A mapping in a YAML file that users write."""
