import pytest


@pytest.fixture
def score_matrix(rng):
    """Graded relevance, scores with ties, and exclusions. Some users have no relevant item."""
    shape = (70, 700)
    relevance = (
        rng.choice([0.1, 1, 2.7], shape) * (rng.random(shape) < 0.05) * (rng.random((70, 1)) < 0.9)
    )
    return relevance, (rng.normal(size=shape) + relevance).round(1), rng.random(shape) < 0.1
