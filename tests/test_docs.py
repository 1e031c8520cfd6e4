"""The Python blocks of each page run, top to bottom, and its links lead somewhere."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

import pdgfast as pf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\(([^):#]*)(?:#([^)]*))?\)")
RESULT = re.compile(r"\s*# (?:array\()?(.*?)\)?(?:: [a-z].*)?")  # a literal, then perhaps a remark
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def stated(comment):
    """The literal in a comment and the unit of its last digit, or None if it is prose."""
    match = RESULT.fullmatch(comment)
    try:
        literal = ast.literal_eval(match[1] if match else "")
    except (SyntaxError, ValueError):
        return None
    return literal, 10.0 ** -max(map(len, re.findall(r"\.(\d+)", match[1])), default=9)


def agrees(found, literal, unit):
    if isinstance(literal, dict):
        same = (agrees(found[key], literal[key], unit) for key in literal)
        return set(found) == set(literal) and all(same)
    if np.asarray(literal).dtype.kind not in "if":
        return np.array_equal(found, literal)
    return np.shape(found) == np.shape(literal) and np.allclose(found, literal, 0, 0.51 * unit)


def run(page):
    """An expression followed by a comment that is a literal must have that value, as rounded."""
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    lines = text.splitlines()
    for block in BLOCK.finditer(text):
        tree = ast.parse("\n" * text.count("\n", 0, block.start(1)) + block[1], page)
        for node in tree.body:
            rest = lines[node.end_lineno - 1].encode()[node.end_col_offset :].decode()
            if isinstance(node, ast.Expr) and (claim := stated(rest)) and not prints(node):
                found = eval(compile(ast.Expression(node.value), page, "eval"), names)
                assert agrees(found, *claim), f"{page.name}:{node.lineno} gives {found!r}"
            else:
                exec(compile(ast.Module([node], []), page, "exec"), names)


def prints(node):
    return ast.unparse(node).startswith("print(")


@each_page
def test_the_code_runs_and_gives_what_it_says(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    try:
        run(page)
    except pf.MissingExtraError as error:
        pytest.skip(str(error))
    except ModuleNotFoundError as error:
        if error.name.startswith("pdgfast"):
            raise
        pytest.skip(str(error))


def test_a_wrong_comment_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\n[1 / 3]  # [0.33]: right\n2 / 3  # 0.66\n```\n")
    with pytest.raises(AssertionError, match=r"page\.md:3 gives 0\.666"):
        run(page)


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in LINK.findall(prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", prose(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
