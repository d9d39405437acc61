"""Runs the examples in the README, the docs and the docstrings.

A page's `python` blocks run in order in one namespace, in an empty folder; those written as `>>>`
sessions have their output checked too. A block after the line `<!-- not run: reason -->` is left
out, and a page that imports a library which is not installed is skipped from there on.
"""

import doctest
import importlib
import pkgutil
import re
from contextlib import contextmanager
from pathlib import Path

import pytest

import gpukern

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^(<!-- not run: .*?-->\s*)?```(?:python|pycon)\n(.*?)^```", re.S | re.M)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text())
]
MODULES = [module.name for module in pkgutil.iter_modules(gpukern.__path__, "gpukern.")]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.fixture(autouse=True)
def _sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with gpukern.config():
        yield


@contextmanager
def skipping_without_libraries():
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name.startswith("gpukern"):
            raise
        pytest.skip(f"needs {error.name}")


def run_session(session):
    try:
        doctest.DebugRunner(optionflags=FLAGS).run(session, clear_globs=False)
    except doctest.UnexpectedException as failure:
        raise failure.exc_info[1] from None
    except doctest.DocTestFailure as failure:
        example = failure.example
        pytest.fail(f"{session.name}: {example.source}gave\n{failure.got}not\n{example.want}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text, namespace = page.read_text(), {"__name__": "example"}
    for block in BLOCK.finditer(text):
        excused, code = block.groups()
        if excused:
            continue
        line = text.count("\n", 0, block.start(2))
        with skipping_without_libraries():
            if code.startswith(">>>"):
                session = doctest.DocTestParser().get_doctest(
                    code, namespace, page.name, None, line
                )
                run_session(session)
                namespace.update(session.globs)
            else:
                exec(compile("\n" * line + code, page, "exec"), namespace)


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    with skipping_without_libraries():
        module = importlib.import_module(name)
        for session in doctest.DocTestFinder().find(module, extraglobs={"gpukern": gpukern}):
            run_session(session)
