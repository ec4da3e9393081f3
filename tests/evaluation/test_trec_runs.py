"""Runs and qrels: their file formats, and which queries are evaluated."""

import gzip
import json

import pytest
from helpers import update_with_rows

import streammetrics as sm
from streammetrics import errors
from streammetrics.kernels import thresholds

pytest.importorskip("pyarrow")

RUN = {"1": {"a#1": 2.0, "b": 1.0}, "2": {"c": 5.0, "d": 4.0}, "3": {"e": 1.0}}
QRELS = {"1": {"b": 1}, "2": {"c": 2}}
TREC_RUN = "1 Q0 a#1 1 2 x\n1 Q0 b 2 1 x\n2 Q0 c 1 5 x\n2 Q0 d 2 4 x\n3 Q0 e 1 1 x\n"
TREC_QRELS = "1 0 b 1\n2 0 c 2\n"


@pytest.fixture(params=[7, 1 << 23])
def evaluate_texts(request, tmp_path, monkeypatch):
    monkeypatch.setattr(thresholds.TREC_BLOCK_BYTES, "value", request.param)

    def evaluate_files(run, qrels, **options):
        encoding = options.get("encoding", "utf-8")
        (tmp_path / "run.gz").write_bytes(gzip.compress(run.encode(encoding)))
        (tmp_path / "qrels").write_bytes(qrels.encode(encoding))
        metric = sm.MRR(10, empty="zero")
        return sm.evaluate(metric, tmp_path / "run.gz", qrels=tmp_path / "qrels", **options)

    return evaluate_files


def create_metric_pairs(ir_measures):
    """Each ir_measures measure that has an equivalent, with that metric."""
    params = {"ties": "id", "empty": "zero"}
    pairs = {
        ir_measures.AP: sm.MAP(None, **params),
        ir_measures.nDCG: sm.NDCG(None, **params),
        ir_measures.RR: sm.MRR(None, **params),
        ir_measures.Rprec: sm.RPrecision(**params),
        ir_measures.Bpref: sm.Bpref(**params),
        ir_measures.SetP: sm.PrecisionAtK(None, **params),
        ir_measures.SetR: sm.RecallAtK(None, **params),
    }
    for k in (1, 10, 100, 1000):
        pairs |= {
            ir_measures.P @ k: sm.PrecisionAtK(k, **params),
            ir_measures.R @ k: sm.RecallAtK(k, **params),
            ir_measures.AP @ k: sm.MAP(k, **params),
            ir_measures.nDCG @ k: sm.NDCG(k, **params),
            ir_measures.RR @ k: sm.MRR(k, **params),
            ir_measures.Success @ k: sm.HitRate(k, **params),
            ir_measures.Judged @ k: sm.Judged(k, **params),
        }
    return pairs


@pytest.mark.parametrize(
    ("run", "qrels"),
    [
        (TREC_RUN, TREC_QRELS),
        ("# a b\n\n #1 Q0 z 1 9 x\n" + TREC_RUN + "# end", "#1 0 a#1 1\n" + TREC_QRELS + "#\n"),
        (TREC_RUN.replace("x\n", "x more fields # too\n", 2), TREC_QRELS),
        (TREC_RUN.replace("\n", "\r"), TREC_QRELS.replace("\n", "\r\n")),
        ("\ufeff" + TREC_RUN, "\ufeff" + TREC_QRELS),
        (TREC_RUN, "query-id\tcorpus-id\tscore\r\n1\tb\t1\r\n2\tc\t2\r\n"),
        (TREC_RUN, "query-id corpus-id score\n1 b 1\n2 c 2"),
        ("1\tb\t2\n2\tc\t1\n1\ta#1\t1\n2\td\t2\n3\te\t0\n", TREC_QRELS),
        ("query-id corpus-id score\n1 a 2\n1 b 1\n2 c 0.5\n", TREC_QRELS),
        (json.dumps(RUN, indent=2), "\ufeff" + json.dumps(QRELS)),
        (
            json.dumps({"1": {"a": 2, 'b "c"': 1}, "2": {"c d": 1}}),
            'query-id\tcorpus-id\tscore\n1\t"b ""c"""\t1\n2\tc d\t2\n',
        ),
    ],
)
def test_every_run_and_qrels_format_is_read(run, qrels, evaluate_texts):
    assert evaluate_texts(run, qrels).per_user() == {"1": 0.5, "2": 1.0}


def test_encoding_applies_and_skip_rows_is_rejected(evaluate_texts):
    assert evaluate_texts(TREC_RUN, TREC_QRELS, encoding="utf-16").get() == 0.75
    with pytest.raises(errors.UsageError, match="skip_rows=1 does not apply"):
        evaluate_texts(TREC_RUN, TREC_QRELS, skip_rows=1)


@pytest.mark.parametrize(
    ("run", "qrels", "message"),
    [
        ("1 a 0.9\n1 b 0.4\n", TREC_QRELS, "rank 0.9.*header"),
        ("1 a 9\n1 b 8\n", TREC_QRELS, "from 8 to 9.*header"),
        ("1 a 1\n1 b 1\n", TREC_QRELS, "consecutive"),
        ("# a\r\n1 Q0 a 1 2 x\r\n1 b 2\r\n", TREC_QRELS, "line 3 must have"),
        ("# a\n1 Q0 a 1 2 x\n1 Q0 b 1 high x\n", TREC_QRELS, "line 3 .*score"),
        (TREC_QRELS, TREC_RUN, "qrels: line 1 must have"),
        (TREC_RUN, "1 b 1\n", "need the header"),
        (TREC_RUN, "query-id\tcorpus-id\tscore\n1\tb c\t1\n1\tb\tx\n", "line 3 "),
        ('{"1": ["a"]}', TREC_QRELS, "query '1' of the run"),
        ('{"1": {"a": 1}}\n{"2": {}}', TREC_QRELS, "one JSON object"),
        (TREC_RUN, "q1 0 b 1\n", "no query in common.*'3'.*'q1'"),
        (TREC_RUN.replace("x\n2 Q0 c", "x2 Q0 c"), TREC_QRELS, "line 2 holds a second record"),
        ("1\tQ0\tApollo 11\t2\t0.2\tx\n", TREC_QRELS, "line 1 .*spaces from its ids"),
        ('{"1": {"a": 2}, "1": {"b": 1}}', TREC_QRELS, "'1' is repeated"),
        ("# empty\n", TREC_QRELS, "the run has no queries"),
    ],
)
def test_invalid_run_and_qrels_files_raise(run, qrels, message, evaluate_texts):
    with pytest.raises(errors.DataSourceError, match=message):
        evaluate_texts(run, qrels)


@pytest.mark.parametrize("metric", [sm.NDCG(empty="zero"), sm.Judged(1)], ids=["ndcg", "judged"])
def test_an_unjudged_query_is_excluded(metric):
    result = sm.evaluate(metric, {1: {"a": 1}, 2: {"b": 1}}, qrels={1: {"a": 1}})
    assert (result.get(), result.n) == (1.0, 1)


def test_a_query_with_empty_judgments_counts():
    ir_measures = pytest.importorskip("ir_measures")
    run, qrels = {"1": {"a": 1.0}, "2": {"b": 1.0}}, {"1": {"a": 1}, "2": {}}
    (expected,) = ir_measures.calc_aggregate([ir_measures.nDCG], qrels, run).values()
    assert sm.evaluate(sm.NDCG(empty="zero"), run, qrels=qrels).get() == expected == 0.5


def test_a_beir_query_may_start_with_a_hash(evaluate_texts):
    run, qrels = (
        '{"1": {"a": 2}, "#x": {"a": 1}}',
        "query-id\tcorpus-id\tscore\n1\tb\t1\n#x\ta\t1\n",
    )
    assert evaluate_texts(run, qrels).get() == 0.5


def test_dicts_must_share_a_query_and_be_different():
    with pytest.raises(errors.DataSourceError, match="no query in common"):
        sm.evaluate("map", {1: {"a": 1}}, qrels={2: {"a": 1}})
    with pytest.raises(errors.UsageError, match="same source"):
        sm.evaluate("map", QRELS, qrels=QRELS)


@pytest.mark.parametrize("source", ["files", "dicts"])
@pytest.mark.parametrize(
    ("unjudged_query", "missing_query"), [("301", None), ("302", "303"), ("303", "301")]
)
def test_a_partly_judged_trec_run_equals_ir_measures(
    source, unjudged_query, missing_query, trec_directory, tmp_path
):
    ir_measures = pytest.importorskip("ir_measures")
    paths, mappings = [], []
    for name, removed_query, value_index, value_type in (
        ("results.test", missing_query, 4, float),
        ("qrels.test", unjudged_query, 3, int),
    ):
        lines = (trec_directory / name).read_text().splitlines(keepends=True)
        retained_lines = [line for line in lines if line.split()[0] != removed_query]
        assert (len(retained_lines) < len(lines)) == (removed_query is not None)
        paths.append(tmp_path / name)
        paths[-1].write_text("".join(retained_lines))
        mappings.append({})
        for fields in map(str.split, retained_lines):
            mappings[-1].setdefault(fields[0], {})[fields[2]] = value_type(fields[value_index])
    pairs = create_metric_pairs(ir_measures)
    expected = ir_measures.calc_aggregate(pairs, mappings[1], mappings[0])
    run, qrels = paths if source == "files" else mappings
    metrics = sm.Metrics({str(measure): metric for measure, metric in pairs.items()})
    assert sm.evaluate(metrics, run, qrels=qrels).get() == pytest.approx(
        {str(measure): value for measure, value in expected.items()}, abs=1e-12
    )


@pytest.mark.parametrize("n_documents", [30, 10**6])
def test_a_run_with_ties_and_duplicates_equals_update_rows(n_documents, tmp_path, rng):
    pytest.importorskip("pyarrow")
    query, document, score = (
        rng.integers(0, upper_bound, 3000).astype(str) for upper_bound in (5, n_documents, 99)
    )
    (tmp_path / "run").write_text("".join(map("{} Q0 {} 0 {} x\n".format, query, document, score)))
    expected = update_with_rows(sm.NDCG(9), query, document, score.astype(float))
    expected.update_rows(query[::3], document[::3], relevance=1)
    qrels = {q: dict.fromkeys(document[::3][query[::3] == q], 1) for q in query[:99]}
    assert sm.evaluate(expected, tmp_path / "run", qrels=qrels) == expected
