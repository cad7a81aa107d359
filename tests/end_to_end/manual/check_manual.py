"""Checks the manual against the program. CONTRIBUTING.md has the convention.

Usage: check_manual.py SOURCE BIN (page FILE | examples | pytorch)
"""
import os
import pathlib
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from pages import Block, Page, pages_of

SOURCE, BIN = (pathlib.Path(folder).resolve() for folder in sys.argv[1:3])
Faults = Iterator[str]

# Open MPI as root, on more ranks than cores; everything on loopback.
VARIABLES = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1", "OMPI_MCA_mpi_yield_when_idle": "1", "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader", "OMPI_MCA_oob_tcp_if_include": "lo", "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
}
PLAIN_PATH = os.environ.get("PACELINE_TEST_PATH", "/usr/bin:/bin")
BLOCK_END = "-- end of a block --"


def bash(script: str, first_on_path: str = "") -> subprocess.CompletedProcess[str]:
    """Runs it as a new user who has a copy of the examples."""
    with tempfile.TemporaryDirectory(prefix="paceline-manual-") as home:
        shutil.copytree(SOURCE / "examples", f"{home}/work/examples", symlinks=True)
        variables = {**VARIABLES, "HOME": home, "PATH": f"{first_on_path}{BIN}:{PLAIN_PATH}"}
        return subprocess.run(["bash", "-euo", "pipefail", "-c", script], cwd=f"{home}/work", env=variables,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                              text=True, errors="replace", check=False)


def script_of(page: Page, blocks: list[Block]) -> str:
    """Its line numbers are the page's."""
    lines = [""] * (blocks[-1].line + len(blocks[-1].lines))
    lines[0] = "trap 'echo " + shlex.quote(page.path.name) + ":$LINENO: exited with $?' ERR"
    for block in blocks:
        for at, line in enumerate([*block.lines, f"echo '{BLOCK_END}'"]):
            lines[block.line + at - 1] = re.sub(
                r"\s#.*\bexits with (\d+).*", r" && status=0 || status=$?; [[ $status == \1 ]]", line)
    return "\n".join(lines)


def run_blocks(page: Page, kind: str, first_on_path: str = "") -> Faults:
    blocks = [block for block in page.blocks if block.kind == kind]
    if not blocks:
        return
    ran = bash(script_of(page, blocks), first_on_path)
    print(ran.stdout)
    if ran.returncode != 0:
        yield f"{page.path.name}: a command did not end as the page says: {ran.stdout.splitlines()[-1]}"
        return
    outputs = iter(ran.stdout.split(BLOCK_END))
    output = None
    for block in page.blocks:
        if block.kind.split(" ")[0] == "sh":
            output = " ".join(next(outputs).split()) if block.kind == kind else None
        elif block.kind == "output" and output is not None:
            for at, line in enumerate(block.lines):
                if not re.search(".*".join(map(re.escape, " ".join(line.split()).split("..."))), output):
                    yield f"{page.path.name}:{block.line + at}: the commands did not print this"


def check_experiments(page: Page) -> Faults:
    for block in page.blocks:
        if block.kind == "yaml" and re.search("^(command|workload):", block.text(), re.MULTILINE):
            ran = bash(f"printf %s {shlex.quote(block.text())} >e.yaml; paceline run e.yaml --dry-run")
            if ran.returncode != 0:
                yield f"{page.path.name}:{block.line}: {ran.stdout.strip()}"


def command_table() -> dict[str, tuple[list[str], list[str]]]:
    """The subcommands and options of each command, such as "paceline aorta run"."""
    table = {}
    for line in bash("paceline completion bash").stdout.splitlines():
        if line.endswith(";;"):
            path, *lists, _ = shlex.split(line)
            commands, flags, valued = (each.partition("=")[2].split() for each in lists)
            table[path.rstrip(")")] = (commands, flags + valued)
    return table


def check_words(page: Page) -> Faults:
    table = command_table()
    for number, line in page.code():
        for call in re.finditer(r"(?:^|[\s(])(paceline|aorta|cloudai|madengine) +([^#;&)]*)", line):
            is_link = call[1] != "paceline"
            # A diagram, or another command's argument.
            if not line.isascii() or (is_link and line[:call.start()].strip() not in ("", "$")):
                continue
            path, known, last = "paceline", ["--help", "--version"], ""
            for word in ([call[1]] if is_link else []) + call[2].split():
                commands, options = table[path]
                known += options
                flag = re.match(r"\[?(--[a-z][\w-]*)", word)
                if word.strip("[") in ("--", "|"):
                    break
                if word in commands:
                    path += " " + word
                elif flag and flag[1] not in known:
                    yield f"{page.path.name}:{number}: {path} has no option {flag[1]}"
                elif commands and re.fullmatch("[a-z][a-z-]*", word) and not last.startswith("-"):
                    yield f"{page.path.name}:{number}: {path} has no command {word}"
                    break
                last = word


def check_links(page: Page) -> Faults:
    for number, link in page.links():
        name, _, anchor = link.partition("#")
        target = page.path.parent / name if name else page.path
        if not target.exists() or (anchor and anchor not in Page(target).anchors()):
            yield f"{page.path.name}:{number}: {link} leads nowhere"


def check_examples() -> Faults:
    text = "".join(block.text() for page in pages_of(SOURCE) for block in page.blocks
                   if block.kind.split(" ")[0] == "sh")
    unused = {path.relative_to(SOURCE) for path in (SOURCE / "examples").rglob("*")
              if path.is_file() and "__pycache__" not in path.parts}
    text = text.replace("paceline demo", "examples/demo.yaml")

    def is_named(path: pathlib.Path) -> bool:
        return re.search(re.escape("/".join(path.parts[:2])) + r"(?![\w.-])", text) is not None

    while used := set(filter(is_named, unused)):
        unused -= used
        text += "\n".join((SOURCE / path).read_text(errors="replace") for path in used)
    for path in sorted(unused):
        yield f"{path}: no ```sh block of the manual uses it"


def run_pytorch_blocks() -> Faults:
    cache = os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache"
    for page in pages_of(SOURCE):
        yield from run_blocks(page, "sh pytorch", f"{cache}/paceline/conda/pytorch/bin:")


def check_page(page: Page) -> Faults:
    for block in page.blocks:
        if block.kind.startswith("sh ") and block.kind != "sh pytorch":
            yield f"{page.path.name}:{block.line}: nothing runs a block that opens with {block.kind}"
    yield from check_links(page)
    yield from check_words(page)
    yield from check_experiments(page)
    yield from run_blocks(page, "sh")


def main() -> None:
    if sys.argv[3] == "page":
        faults = check_page(Page(pathlib.Path(sys.argv[4])))
    else:
        faults = {"examples": check_examples, "pytorch": run_pytorch_blocks}[sys.argv[3]]()
    sys.exit("\n".join(faults) or None)


main()
