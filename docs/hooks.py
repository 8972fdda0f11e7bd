"""What the site needs beyond the Markdown that a git host shows.

Files outside docs/ become pages, links follow them there, and formulas become MathML.
"""

import html
import logging
import os
import re
from collections import Counter
from pathlib import Path

import entries
from latex2mathml.converter import convert
from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parents[1]
LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
# Spellings that the converter spaces as TeX does.
RESPELLED = {
    r"\lvert": r"\left|",
    r"\rvert": r"\right|",
    r"\lVert": r"\left\|",
    r"\rVert": r"\right\|",
}
RESPELLED |= {r"\log": r"\operatorname{log}"}
OUTSIDE = [ROOT / name for name in ("README.md", "CHANGELOG.md", "examples/README.md", "LICENSE")]
OUTSIDE += sorted((ROOT / "examples").rglob("*.py"))


def place(path):
    """Return where a file of the repository stands in the site's source."""
    name = path.relative_to(ROOT).as_posix().removeprefix("docs/")
    return f"{name}.md" if path in OUTSIDE and path.suffix != ".md" else name


def on_files(files, config):
    for path in OUTSIDE:
        text, inclusion = path.read_text(encoding="utf-8"), InclusionLevel.INCLUDED
        if path.suffix != ".md":
            language = "python" if path.suffix == ".py" else "text"
            text = f"# {path.name}\n\n```{language}\n{text}```\n"
            inclusion = InclusionLevel.NOT_IN_NAV
        files.append(File.generated(config, place(path), content=text, inclusion=inclusion))


def on_page_markdown(markdown, page, **_):
    uri = page.file.src_uri
    if uri == "api.md":
        markdown = entries.expanded(markdown)
    source = {place(path): path for path in OUTSIDE}.get(uri, ROOT / "docs" / uri)

    def moved(link):
        target = (source.parent / link[0]).resolve()
        if not target.exists():
            return link[0]  # MkDocs reports it.
        return Path(os.path.relpath(place(target), Path(uri).parent)).as_posix()

    return LINK.sub(moved, markdown)


def on_page_content(content, page, **_):
    def mathml(formula):
        tex = re.sub(r"\\[a-zA-Z]+", lambda word: RESPELLED.get(word[0], word[0]), formula[2])
        return convert(html.unescape(tex), display="block" if formula[1] == "div" else "inline")

    # Whatever the API page shows is a promise, so it must show only the members that it names.
    named = re.findall(r"\w+", " ".join(re.findall(r'"members": \[(.*)\]', page.markdown)))
    shown = re.findall(r'<h4 id="pusolve\.[\w.]+\.(\w+)"', content)
    for name in (Counter(shown) - Counter(named)) + (Counter(named) - Counter(shown)):
        logging.getLogger("mkdocs.hooks").warning(f"{name} is shown or named, but not both.")
    return FORMULA.sub(mathml, content)
