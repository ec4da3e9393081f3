"""Recommendation and search metrics over ranked lists, score matrices or log rows."""

from functools import partial

from ..core.registry import MetricFamily, MetricName, register_family
from .beyond_accuracy import Diversity, Gini, Novelty
from .judgments import Bpref, Judged, RPrecision
from .schema import RANKING_SCHEMA
from .top_k import DCG, MAP, MRR, NDCG, CatalogCoverage, HitRate, PrecisionAtK, RecallAtK

# A name without a cutoff means the whole list.
_TopKName = partial(MetricName, argument=("k", int), defaults={"k": None})
_AVERAGES = {average: {"average": average} for average in ("macro", "micro")}

register_family(
    MetricFamily(
        [
            _TopKName(PrecisionAtK, suffixes=_AVERAGES),
            _TopKName(RecallAtK, suffixes=_AVERAGES),
            _TopKName(MRR, ("recip_rank",)),
            *map(_TopKName, (HitRate, MAP, DCG, NDCG, Judged)),
            *map(_TopKName, (CatalogCoverage, Diversity, Gini, Novelty)),
            MetricName(RPrecision, ("rprec",)),
            Bpref,
        ],
        schemas=[RANKING_SCHEMA],
        parameter_flags={
            "ties": {"choices": ["expected", "id"]},
            "gain": {"choices": ["linear", "exponential"]},
            "empty": {"choices": ["skip", "zero"]},
            "min_grade": {"type": float},
            "n_items": {"type": int},
        },
        input_parameters=("ties", "empty", "min_grade"),
    )
)
