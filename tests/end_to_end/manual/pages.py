"""Takes a page of the manual apart."""
import dataclasses
import pathlib
import re


@dataclasses.dataclass
class Block:
    """Fenced code, whose `kind` is what follows the fence, or one indented line, whose kind is empty."""

    kind: str
    line: int
    lines: list[str]

    def text(self) -> str:
        return "".join(line + "\n" for line in self.lines)


class Page:
    def __init__(self, path: pathlib.Path) -> None:
        self.path = path
        self.blocks: list[Block] = []
        self.prose: list[tuple[int, str]] = []
        fenced: Block | None = None
        margin = 0
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if line.lstrip().startswith("```"):
                margin = line.index("`")
                fenced = None if fenced else Block(line.strip("` "), number + 1, [])
                self.blocks += [fenced] if fenced else []
            elif fenced:
                fenced.lines.append(line[margin:])
            elif line.startswith("    "):
                self.blocks.append(Block("", number, [line.strip()]))
            else:
                self.prose.append((number, line))

    def code(self) -> list[tuple[int, str]]:
        """The lines of blocks and the spans in prose that may be commands, with their line numbers."""
        lines = [(block.line + at, line) for block in self.blocks for at, line in enumerate(block.lines)
                 if block.kind.split(" ")[0] in ("", "sh", "bash", "console", "text")]
        return lines + [(number, span) for number, line in self.prose for span in re.findall("`(.+?)`", line)]

    def links(self) -> list[tuple[int, str]]:
        return [(number, target) for number, line in self.prose
                for target in re.findall(r"\]\(([^):\s]+)\)", re.sub("`.+?`", "", line))]

    def anchors(self) -> list[str]:
        headings = [line.lstrip("#").strip() for _, line in self.prose if line.startswith("#")]
        return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def pages_of(source: pathlib.Path) -> list[Page]:
    return [Page(path) for path in sorted([*source.glob("*.md"), *source.glob("docs/*.md")])]
