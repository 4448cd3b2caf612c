import pytest

from leanfit.methods.subset.least_squares import engine


@pytest.fixture(params=["seeded", "unseeded"])
def seeding(request, monkeypatch):
    """Good seeds would hide a bound that prunes too much, so the search also runs without."""
    if request.param == "unseeded":
        monkeypatch.setattr(engine, "swap_search", lambda *_: None)
