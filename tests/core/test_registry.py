"""The registry of metric names."""

import pytest

import streammetrics as sm
from streammetrics.core.names import from_name
from streammetrics.core.registry import MetricFamily, MetricName, register_family, unregister_family
from streammetrics.errors import UsageError


def create_subclass(name, base=sm.MAE):
    return type(name, (base,), {"__module__": __name__})


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (" Mean_Absolute_Error ", sm.MAE()),
        ("roc_auc_score@0.1", sm.ROCAUC(max_fpr=0.1)),
        ("auc_micro", sm.ROCAUC(average="micro", multilabel=True)),
        ("dice_samples", sm.F1(average="samples", multilabel=True)),
        ("cohen_kappa_score_quadratic", sm.CohenKappa(weights="quadratic")),
        ("precision_micro", sm.Precision(average="micro")),
        ("precision_micro@5", sm.PrecisionAtK(5, average="micro")),
        ("precision_at_k", sm.PrecisionAtK(None)),
        ("mean_pinball_loss@0.1,0.9", sm.QuantileLoss([0.1, 0.9])),
    ],
)
def test_a_name_sets_the_class_and_parameters(name, expected):
    assert from_name(name) == expected


def test_a_shared_cutoff_applies_to_names_without_one():
    assert sm.Metrics(["ndcg", "map@3"], k=5).keys() == ["ndcg@5", "map@3"]


def test_a_subclass_does_not_take_over_a_name():
    create_subclass("MAE")
    assert type(from_name("mae")) is sm.MAE


@pytest.mark.parametrize(
    "entry",
    [
        sm.MAE,
        *map(create_subclass, ["MAE", "Auroc", "F1Macro", "F1Score"]),
        MetricName(create_subclass("Other"), aliases=("r_2",)),
        MetricName(create_subclass("NDCGAtK", sm.NDCG), argument=("k", int)),
    ],
)
def test_a_family_with_a_duplicate_name_registers_nothing(entry):
    with pytest.raises(UsageError, match=r"cannot register .* already refers to streammetrics\."):
        register_family(MetricFamily([create_subclass("Unique"), entry]))
    with pytest.raises(UsageError, match="no metric named 'unique'"):
        from_name("unique")


def test_unregistering_removes_only_the_names_of_that_family():
    metric_class = create_subclass("Temporary")
    register_family(family := MetricFamily([metric_class]))
    assert type(from_name("temporary")) is metric_class
    unregister_family(family)
    with pytest.raises(UsageError, match="no metric named 'temporary'"):
        from_name("temporary")
    assert type(from_name("mae")) is sm.MAE
