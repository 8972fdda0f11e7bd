"""Every code block of the README and the docs runs, each page from its top in an empty folder.

A `python` block is executed, and an `sh` block holds one command on each line. A command must exit
with 0, or with N if its line ends in `# exits with N`. A `text` block that follows one of these
with no prose between is its output, in which `...` stands for anything. Any other `text` block is
only shown.

One kind of command is not run: what installs, tests or measures the project, or starts a server.
The extras, files and flags that such a command names must exist.
"""

import importlib.util
import re
import shlex
import subprocess
import textwrap
import tomllib
from pathlib import Path

import pytest

from pusolve.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
TOOLS = {".", "pytest", "ruff", "mypy", "lint-imports", "mkdocs", "dask"}


def is_only_checked(words):
    """Check a command that installs, tests, measures or serves. Return False for any other."""
    match words:
        case ["python" | "python3", "-m", "venv", _]:
            pass
        case ["pip", "install", *_, target]:
            folder, *extras = re.findall(r"[\w.]+", target)
            assert folder == "." and set(extras) <= set(EXTRAS)
        case ["python", "-m", module, *flags] if module.startswith("benchmarks."):
            source = (ROOT / f"{module.replace('.', '/')}.py").read_text(encoding="utf-8")
            assert all(f'"{flag}"' in source for flag in flags if flag.startswith("--"))
        case ["pusolve", "benchmark", *flags] if "--only" not in flags:
            assert main([*words[1:], "--help"]) == 0
        case [tool, *rest] if tool in TOOLS or tool.startswith(".ci/"):
            paths = [word for word in (tool, *rest) if word.startswith((".ci/", "tests"))]
            assert all((ROOT / path).exists() for path in paths)
        case _:
            return False
    return True


def run_shell(code):
    for line in filter(None, code.replace("\\\n", " ").splitlines()):
        stated = re.search(r"# exits with (\d+)$", line)
        for command in line.split(" && "):
            words = shlex.split(re.sub(r"^(\w+=\S+ )+", "", command), comments=True)
            if not words or is_only_checked(words):
                continue
            if words[0] == "pusolve":
                status = main(words[1:])
            else:
                assert words[0] == "head", f"Teach this test to run or to check: {command}"
                status = subprocess.run(words, check=False).returncode
            assert status == (int(stated[1]) if stated else 0), command


def shows(printed, shown):
    pieces = (re.escape(" ".join(piece.split())) for piece in shown.split("..."))
    return re.fullmatch(".*?".join(pieces), " ".join(printed.split())) is not None


def run_page(text, name, capfd):
    """Run a page's blocks, and return how many were left out for want of PyTorch."""
    names, printed, end, left_out = {"__name__": "__main__"}, None, 0, 0
    for block in BLOCK.finditer(text):
        language, code = block[2], textwrap.dedent(block[3])
        line, adjacent = text.count("\n", 0, block.start(3)), not text[end : block.start()].strip()
        before, printed, end = printed, None, block.end()
        if language == "text":
            if adjacent and before is not None:
                assert shows(before, code), f"{name}:{line} should show:\n{before}"
        elif "import torch" in code and not importlib.util.find_spec("torch"):
            left_out += 1
        else:
            assert language in ("python", "sh"), f"{name}:{line} is not python, sh or text."
            if language == "python":
                exec(compile("\n" * line + code, name, "exec"), names)
            else:
                run_shell(code)
            out, err = capfd.readouterr()
            printed = err + out if language == "sh" else out
    return left_out


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_a_page_runs_and_prints_what_it_shows(page, folder, capfd):
    text = page.read_text(encoding="utf-8")
    left_out = run_page(text, str(page), capfd)
    if page.parent.name == "tutorials":
        pictures = set(re.findall(r"images/(\w+\.png)", text))
        assert pictures and pictures == {path.name for path in folder.glob("*.png")}
    if left_out:
        pytest.skip("The page ran, but for the code that needs PyTorch.")


@pytest.mark.parametrize(
    "text",
    [
        "```python\nprint(12)\n```\n\n```text\n1\n```",
        "```python\nprint(1, 2)\n```\n\n```text\n2 ... 1\n```",
        "```py\npass\n```",
        "```sh\npusolve fit absent.csv --target y\n```",
        "```sh\npip install '.[absent]'\n```",
        "```sh\npython -m benchmarks.speed --absent\n```",
    ],
)
def test_a_wrong_page_fails(text, folder, capfd):
    with pytest.raises(AssertionError):
        run_page(text, "page", capfd)
