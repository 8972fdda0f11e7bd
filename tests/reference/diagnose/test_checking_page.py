"""The code on docs/checking.md runs, and prints what the page shows."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[3] / "docs" / "checking.md").read_text(encoding="utf-8")


def run_blocks(text, names, capsys):
    """Run the Python blocks, and return how many outputs were compared."""
    printed, compared = "", 0
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, names)
            printed = " ".join(capsys.readouterr().out.split())
        elif language == "text":
            for piece in block.split("..."):
                assert " ".join(piece.split()) in printed
            compared += 1
    return compared


def test_the_page_runs_as_written(capsys):
    assert run_blocks(PAGE.split("### PyTorch")[0], {}, capsys) >= 4
