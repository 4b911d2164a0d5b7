"""YAML as people and calibration tools write it, within limits."""

import difflib
import re
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from markerless_slam.core.errors import InputError, reading

MOST_BYTES = 1 << 19
MOST_DEPTH = 32
MOST_VALUES = 100_000  # with every alias written out
PASTED = {
    "[^#]*\xa0": "has a no-break space; use a plain one",
    "[^#]*\t": "has a tab; YAML takes only spaces",
    "```": "is a Markdown fence; remove it",
}
Parsed = TypeVar("Parsed")


class _Loader(yaml.SafeLoader):
    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._depth = self._values = 0
        self._sizes: dict[yaml.Node, int] = {}

    def fetch_flow_collection_start(self, token: Any) -> None:
        """The scanner runs ahead of the composer, in a time that grows with the square of the nesting."""
        self._limit_depth(self.flow_level)
        super().fetch_flow_collection_start(token)

    def compose_node(self, parent: yaml.Node | None, index: int) -> Any:
        is_alias, before = self.check_event(yaml.AliasEvent), self._values
        self._limit_depth(self._depth)
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        # An alias within its own anchor has no size yet, and no end.
        self._values += self._sizes.get(node, MOST_VALUES) if is_alias else 1
        if self._values > MOST_VALUES:
            raise ValueError(f"holds more than {MOST_VALUES} values once its aliases are written out")
        self._sizes[node] = self._values - before
        return node

    def _limit_depth(self, depth: int) -> None:
        if depth > MOST_DEPTH:
            raise ValueError(f"line {self.line + 1} is nested more than {MOST_DEPTH} deep")

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """PyYAML would silently drop the first of two members with one name, and read a key such as `no` as false."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise ValueError(f"{key.value} is given twice in the block at line {node.start_mark.line + 1}")
                seen.add(key.value)
                key.tag = key.tag.replace(":bool", ":str")
        return super().construct_mapping(node, deep)

    def construct_number(self, node: yaml.ScalarNode) -> int | float | str:
        """YAML 1.1 would read the id 010 as eight, and 1:30 as ninety."""
        if ":" in node.value:
            return str(node.value)
        if node.tag.endswith("float"):
            return self.construct_yaml_float(node)
        return int(node.value) if node.value.lstrip("+-").isdecimal() else self.construct_yaml_int(node)


# YAML 1.1 takes 08, 2e-4 and -.5 for text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"[-+]?\d+$"), list("-+0"))
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"), list("-+.0123456789")
)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_scalar)
_Loader.add_constructor("tag:yaml.org,2002:opencv-matrix", _Loader.construct_yaml_map)


def read_yaml(path: Path, expected: type[Parsed]) -> Parsed:
    with reading(path, yaml.YAMLError), path.open("rb") as file:
        if len(data := file.read(MOST_BYTES + 1)) > MOST_BYTES:
            raise ValueError(f"is larger than {MOST_BYTES >> 10} KiB")
        try:
            # OpenCV begins its files with a line that is no valid directive.
            content = yaml.load(data.replace(b"%YAML:1.0", b"#", 1), _Loader)
        except yaml.reader.ReaderError as error:
            raise ValueError(f"byte {error.position} is not text in UTF-8; save the file as UTF-8") from error
        except yaml.MarkedYAMLError as error:
            raise ValueError(_explained(error, data)) from error
        if content is None:
            raise InputError(f"{path}: the file is empty")
        return convert(content, expected)


def _explained(error: yaml.MarkedYAMLError, data: bytes) -> str:
    """What a pasted file trips over is often invisible, and lies before the line that PyYAML blames."""
    last = error.problem_mark.line + 1 if error.problem_mark else 1
    for number, line in enumerate(data.decode(errors="replace").splitlines()[:last], 1):
        for pattern, cause in PASTED.items():
            if re.match(pattern, line):
                return f"line {number} {cause}"
    return f"line {last}: " + ", ".join(filter(None, (error.context, error.problem)))


def convert(content: Any, expected: type[Parsed]) -> Parsed:
    """Return `content` as that type. A key that the type lacks is refused, with the nearest that it has."""
    for key, known in _unknown_keys(content, inspect.type_info(expected)):
        nearest = difflib.get_close_matches(str(key).lower(), known, 1, 0.5)
        advice = f"did you mean `{nearest[0]}`?" if nearest else f"the keys here are {', '.join(known)}"
        raise ValueError(f"unknown key `{key}`; {advice}")
    try:
        return msgspec.convert(content, expected, strict=False)
    except msgspec.ValidationError as error:
        plain = "a name: a letter, then up to 63 letters, digits or _"
        raise ValueError(re.sub(r"`str` matching regex '\^\[A-Za-z\].*?'", plain, str(error))) from error


def _unknown_keys(content: Any, kind: inspect.Type) -> Iterator[tuple[Any, list[str]]]:
    if isinstance(kind, inspect.UnionType):
        for option in kind.types:
            yield from _unknown_keys(content, option)
    elif isinstance(kind, inspect.StructType) and isinstance(content, dict):
        fields = {field.encode_name: field.type for field in kind.fields}
        for key, value in content.items():
            if key in fields:
                yield from _unknown_keys(value, fields[key])
            elif kind.forbid_unknown_fields:
                yield key, list(fields)
    elif isinstance(kind, inspect.DictType) and isinstance(content, dict):
        for value in content.values():
            yield from _unknown_keys(value, kind.value_type)
    elif isinstance(kind, inspect.CollectionType) and isinstance(content, list):
        for value in content:
            yield from _unknown_keys(value, kind.item_type)
