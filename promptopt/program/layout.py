"""Where items stand in the lines of a YAML file, so that an edit touches no other line."""

import re
from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import Any

from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from promptopt.program import yaml_files


class Layout:
    """One section's file: a list of items, or such lists under the names of their groups."""

    def __init__(self, text: str) -> None:
        self.text = _in_block_style(text if text.endswith("\n") or not text else text + "\n")
        self._root = root = yaml_files.compose(self.text)
        pairs = root.value if isinstance(root, MappingNode) else []
        names = yaml_files.load(self.text, "") if pairs else []
        self._groups = {str(name): pair for name, pair in zip(names, pairs, strict=True)}

    def with_item(self, group: str | None, lines: str) -> str:
        """With an item's unindented lines at the end of a group, or of the file's one list."""
        if items := self._items(group):
            start, end = self._extent(items[-1])
            return self._splice(end, end, indent(lines, self._margin(start)))
        if group is None:
            return self.text + lines
        if group in self._groups:
            key, _ = self._groups[group]
            end = self._line_end(key.end_mark.index)
            return self._splice(end, end, indent(lines, " " * (key.start_mark.column + 2)))
        heading = yaml_files.dump({group: None})
        margin = " " * self._root.start_mark.column if self._groups else ""
        return self.text + indent(heading + indent(lines, "  "), margin)

    def without(self, group: str | None, index: int) -> tuple[str, str]:
        """The file less an item, and the item's unindented lines."""
        start, end = self._extent(self._items(group)[index])
        lines = re.sub(rf"(?m)^{self._margin(start)}", "", self.text[start:end])
        return self._splice(start, end, ""), lines

    def replaced(self, group: str | None, index: int, lines: str) -> str:
        """The comments inside the old item go above the new one."""
        node = self._items(group)[index]
        start, end = self._extent(node)
        edges = [start, *(mark.index for s in _scalars(node) for mark in _marks(s)), end]
        between = "\n".join(self.text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
        comments = "".join(f"{comment}\n" for comment in re.findall(r"#.*", between))
        return self._splice(start, end, indent(comments + lines, self._margin(start)))

    def _items(self, group: str | None) -> Sequence[Any]:
        node = self._root if group is None else self._groups.get(group, (None, None))[1]
        return node.value if isinstance(node, SequenceNode) else ()

    def _extent(self, item: Any) -> tuple[int, int]:
        """From the line of the item's dash to the end of its last line."""
        start = self._line_start(item.start_mark.index)
        while not self.text[start : item.start_mark.index].lstrip().startswith("-"):
            start = self._line_start(start - 1)
        while not isinstance(item, ScalarNode) and not item.flow_style:
            item = item.value[-1][1] if isinstance(item, MappingNode) else item.value[-1]
        return start, self._line_end(len(self.text[: _marks(item)[1].index].rstrip()))

    def _margin(self, line: int) -> str:
        return self.text[line : self.text.index("-", line)]

    def _line_start(self, at: int) -> int:
        return self.text.rfind("\n", 0, at) + 1

    def _line_end(self, at: int) -> int:
        return self.text.index("\n", at) + 1

    def _splice(self, start: int, end: int, lines: str) -> str:
        return self.text[:start] + lines + self.text[end:]


def _marks(node: Any) -> tuple[Any, Any]:
    return node.start_mark, node.end_mark


def _scalars(node: Any) -> Iterator[Any]:
    if isinstance(node, ScalarNode):
        yield node
    else:
        for child in node.value:
            for part in child if isinstance(child, tuple) else (child,):
                yield from _scalars(part)


def _in_block_style(text: str) -> str:
    """A list of items written as `[...]`, `[]` or `null` has no lines to add to."""
    root = yaml_files.compose(text)
    if root is None:
        return text
    groups = [value for _, value in root.value] if isinstance(root, MappingNode) else []
    for node in (root, *groups):
        start, end = (mark.index for mark in _marks(node))
        if isinstance(node, ScalarNode) and not node.value:
            continue
        if isinstance(node, ScalarNode) or node.flow_style:
            value = yaml_files.plain(yaml_files.load(text[start:end], ""))
            lines = indent(yaml_files.dump(value), " " * 4 * (node is not root)) if value else ""
            rest_of_line, _, after = text[end:].partition("\n")
            head = (text[:start].rstrip(" ") + rest_of_line).rstrip("\n")
            return _in_block_style(head + "\n" * bool(head) + lines + after)
    return text
