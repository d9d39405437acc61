"""Runs the examples in the README, the docs and the docstrings, and follows the links.

A page's `python` blocks run in order in one namespace, in a folder that holds only a fileset named
cohort.bed; those written as `>>>` sessions have their output checked too. A block after the line
`<!-- not run: reason -->` is left out, and a page that imports a library which is not installed is
skipped from there on.
"""

import doctest
import importlib
import pkgutil
import re
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from genotype_files import cohort, write_bed

import gpukern

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^(<!-- not run: .*?-->\s*)?```(?:python|pycon)\n(.*?)^```", re.S | re.M)
FOLDERS = [".", "docs", "docs/internals", "benchmarks", "notebooks"]
PAGES = [page for folder in FOLDERS for page in sorted((ROOT / folder).glob("*.md"))]
EXAMPLES = [page for page in PAGES if BLOCK.search(page.read_text())]
MODULES = [module.name for module in pkgutil.walk_packages(gpukern.__path__, "gpukern.")]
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


def run_page(page):
    """Returns the names that its examples define."""
    write_bed("cohort", cohort(np.random.default_rng(0), 20, 500))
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
    return namespace


@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: page.name)
def test_page(page):
    run_page(page)


def test_the_recipes_equal_their_plain_formulas():
    def z_normalised(x):
        return (x - x.mean(axis=-1, keepdims=True)) / x.std(axis=-1, keepdims=True)

    page = SimpleNamespace(**run_page(ROOT / "docs/recipes.md"))
    gaps = page.windows - page.template
    np.testing.assert_allclose(page.profile, np.linalg.norm(gaps, axis=1), rtol=1e-12)
    gaps = z_normalised(page.windows) - z_normalised(page.template)
    np.testing.assert_allclose(page.shape_profile, np.linalg.norm(gaps, axis=1), rtol=1e-10)

    gaps = np.ma.masked_invalid(page.gappy_windows - page.template)
    expected = np.sqrt(200 * (gaps**2).mean(axis=1)).filled(np.nan)
    expected[gaps.count(axis=1) < 150] = np.nan
    np.testing.assert_allclose(page.gappy_profile, expected, rtol=1e-12)

    a, b = page.counts[:, None], page.counts
    expected = np.minimum(a, b).sum(axis=2) / np.maximum(a, b).sum(axis=2)
    np.testing.assert_allclose(page.count_similarity, expected, atol=1e-15)

    bits = page.bits.astype(float)
    both, counts = bits @ bits.T, bits.sum(axis=1)
    tanimoto = both / (counts[:, None] + counts - both)
    np.testing.assert_allclose(page.similarity, tanimoto[:10], atol=1e-15)
    np.testing.assert_allclose(1 - page.square, tanimoto, atol=1e-15)
    np.fill_diagonal(tanimoto, 0)
    np.testing.assert_array_equal(page.nearest, np.argsort(-tanimoto, kind="stable")[:, :5])

    calls = page.pd.DataFrame(page.G[:])
    r_squared = calls.mask(calls < 0).corr().to_numpy() ** 2
    least = 0.2 + 1e-9  # Among so few samples, some pairs are at 0.2 but for rounding.
    pairs = [(i, j, r_squared[i, j]) for i, j in np.argwhere(r_squared > least) if 0 < j - i <= 30]
    np.testing.assert_allclose([x for x in page.linked if x[2] > least], pairs, rtol=1e-10)


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
def test_spectral_clustering_takes_the_graph_of_a_radius_search():
    cluster = pytest.importorskip("sklearn.cluster")
    graph = run_page(ROOT / "docs/search.md")["within"]
    spectral = cluster.SpectralClustering(2, affinity="precomputed", random_state=0)
    assert spectral.fit_predict(graph).shape == (4,)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    with skipping_without_libraries():
        module = importlib.import_module(name)
        for session in doctest.DocTestFinder().find(module, extraglobs={"gpukern": gpukern}):
            run_session(session)
