"""The Prometheus collector."""

import threading

import pytest

import streammetrics as sm

WAIT, END_TIME = 50, 10_000


def test_collector_exports_escaped_labels_during_concurrent_updates():
    client = pytest.importorskip("prometheus_client")
    from prometheus_client.parser import text_string_to_metric_families

    from streammetrics.integrations.prometheus import Collector

    keys, registry = ['a "b"', "c\nd", "é\\"], client.CollectorRegistry()
    monitor = sm.Delayed(sm.GroupBy(sm.Metrics(["fbeta@2", sm.Recall(None)])), WAIT)
    registry.register(Collector(monitor, prefix="model"))

    def write_events():
        for i in range(6000):
            monitor.predicted(i, 1, t=i, by={"the key": keys[i % 3]})
            monitor.observed(i, 1, t=i)

    def scrape_samples():
        families = text_string_to_metric_families(client.generate_latest(registry).decode())
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    (writer := threading.Thread(target=write_events)).start()
    while writer.is_alive():
        scrape_samples()
    samples = scrape_samples()
    assert [samples["model_n", key] for key in keys] == [2000] * 3
    assert samples["model_fbeta_at_2", "c\nd"] == samples["model_recall", "1", "é\\"] == 1
