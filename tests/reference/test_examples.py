"""The examples in docs/distributions.md print what the page shows."""

import doctest

import pytest
from support.programs import PROJECT_ROOT

pytest.importorskip("tensorwell", reason="this build has no Python package")


def test_the_examples_are_true():
    page = PROJECT_ROOT / "docs" / "distributions.md"
    examples = page.read_text(encoding="utf-8").replace("```", "")
    test = doctest.DocTestParser().get_doctest(examples, {}, page.name, str(page), 0)
    results = doctest.DocTestRunner().run(test)
    assert results.attempted > 0
    assert results.failed == 0
