import pytest

from tensorwell.testing import CheckFailure, check


@pytest.fixture
def failure_of():
    """Runs a check that must fail, and holds the failure to its promise of a replay."""

    def run(kernel, reference, inputs, **keywords):
        with pytest.raises(CheckFailure) as first:
            check(kernel, reference, inputs, **keywords)
        failure = first.value
        kept = {key: keywords[key] for key in ("outputs", "rtol", "atol") if key in keywords}
        with pytest.raises(CheckFailure) as again:
            check(kernel, reference, failure.plan, layouts=failure.layouts, seed=99, **kept)
        if "cannot fail" in str(failure):
            assert "cannot fail" in str(again.value)
            return failure
        assert (again.value.plan, again.value.dims) == (failure.plan, failure.dims)
        assert again.value.layouts == failure.layouts
        return failure

    return run
