"""Parsing of the `t` column in files and tables."""

import datetime as dt
import gzip

import pandas as pd
import pytest
from helpers import update_metric

import streammetrics as sm
from streammetrics import errors

pytest.importorskip("pyarrow")


FILE_WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path),
}


@pytest.fixture(params=[*FILE_WRITERS, "pandas", "dict"])
def read_latest_time(request, tmp_path):
    def evaluate_times(times, **options):
        data = table = pd.DataFrame({"v": 1, "t": times})
        if request.param in FILE_WRITERS:
            FILE_WRITERS[request.param](table, data := tmp_path / f"a.{request.param}")
        elif request.param == "dict":
            data = table.to_dict("list")
        window = sm.evaluate(sm.TimeWindow("mean", 1, 1), data, value="v", t="t", **options)
        return max(window.series()).astimezone(dt.UTC).strftime("%Y-%m-%d %H:%M:%S")

    return evaluate_times


AMBIGUOUS_TEXTS = [
    "2024-03-01T12-15-00", "2024-03-01T12-15", "2024-03-01 12-05", "2024-03-01-12-15",
    "2024-03-01T12.15", "2024-03-01+03:00", "2024-03-01 12:00 CST", "1 Mar 2024 13:00 AM",
    "1 Foo 2024",
]  # fmt: skip


def test_text_timestamps_are_converted_to_utc(tmp_path):
    (tmp_path / "t.csv").write_text("v,t\n1,2024-03-01T12:00:30Z\n3,2024-03-01 13:00:40+01:00\n")
    with gzip.open(tmp_path / "t.jsonl.gz", "wt") as file:
        file.write('\ufeff{"v": 2, "t": "2024-03-01T12:00:30"}\r\n\r\n')
    for path in tmp_path.iterdir():
        series = sm.evaluate(sm.TimeWindow("mean", 3600), path, value="v", t="t").series()
        assert series == {dt.datetime(2024, 3, 1, 12, tzinfo=dt.UTC): 2}


@pytest.mark.parametrize(
    "time", ["2024/03/01", "1 Mar 2024", "March 1, 2024", "2024-03-01 01:00:00+01", "1709251200"]
)
def test_common_timestamp_formats_are_parsed(time, evaluate_file):
    window = sm.TimeWindow("mae", period=10)
    assert evaluate_file(f'y,p,t\n1,2,"{time}"\n', window, t="t") == update_metric(
        window.clone(), 1, 2, t=1709251200
    )


def test_an_ambiguous_date_needs_time_format(evaluate_file):
    window, data = sm.TimeWindow("mae", period=10), "y,p,t\n1,2,01/03/2024\n"
    with pytest.raises(errors.DataSourceError, match="time_format"):
        evaluate_file(data, window, t="t")
    assert evaluate_file(data, window, t="t", time_format="%d/%m/%Y") == update_metric(
        window.clone(), 1, 2, t=1709251200
    )


@pytest.mark.parametrize(
    "text",
    [
        "Fri Mar 01 2024 12:00:00 GMT+0300",
        "Fri Mar 01 2024 12:00:00 GMT+0300 (Moscow Standard Time)",
        "Fri, 01 Mar 2024 04:00:00 -0500",
        "Fri Mar  1 09:00:00 UTC 2024",
        "Fri Mar 01 10:00:00 +0100 2024",
        "01/Mar/2024:12:00:00 +0300",
        "2024-03-01 14:30 UTC+5:30",
        "2024/3/1 1:00 GMT-8",
        "2024-03-01 12:00:00.25 +0300 MSK",
        "2024-03-01T10:00:00+01:00[Europe/Paris]",
        "2024-03-01T04:00-05",
        "20240301T090000Z",
        "March 1st, 2024 at 12:00 PM UTC+3",
        "9am, 1 March 2024",
        "Feb 29, 2024 11:00 p.m. GMT\N{MINUS SIGN}10",
    ],
)
def test_unambiguous_text_is_parsed(text, read_latest_time):
    assert read_latest_time([text]) == "2024-03-01 09:00:00"


@pytest.mark.parametrize("text", AMBIGUOUS_TEXTS)
def test_ambiguous_text_needs_time_format(text, read_latest_time):
    with pytest.raises(errors.DataSourceError, match="time_format"):
        read_latest_time([text])


@pytest.mark.parametrize("text", [*AMBIGUOUS_TEXTS, "1701011200123"])
def test_update_rejects_ambiguous_text(text):
    with pytest.raises(errors.InputError, match="ISO 8601"):
        sm.TimeWindow("mean", 1).update(1, t=text)


@pytest.mark.parametrize("value_type", [int, float, str])
@pytest.mark.parametrize(
    ("number", "time_format", "expected"),
    [
        (20240301, "%Y%m%d", "2024-03-01 00:00:00"),
        (202403, "%Y%m", "2024-03-01 00:00:00"),
        (2024030112, "%Y%m%d%H", "2024-03-01 12:00:00"),
        (202403011215, "%Y%m%d%H%M", "2024-03-01 12:15:00"),
        (20240301121530, "%Y%m%d%H%M%S", "2024-03-01 12:15:30"),
        (1122024, "%d%m%Y", "2024-12-01 00:00:00"),
        (20240301, "%s", "1970-08-23 06:18:21"),
    ],
)
def test_compact_dates_need_time_format(
    number, time_format, expected, value_type, read_latest_time
):
    times = [value_type(number)] * 2
    with pytest.raises(errors.DataSourceError, match="time_format"):
        read_latest_time(times)
    assert read_latest_time(times, time_format=time_format) == expected


@pytest.mark.parametrize("read_latest_time", ["parquet", "pandas"], indirect=True)
def test_seconds_since_midnight_are_read_from_typed_data(read_latest_time):
    assert read_latest_time([43200, 46799]) == "1970-01-01 12:59:59"


@pytest.mark.parametrize("read_latest_time", ["csv"], indirect=True)
def test_spreadsheet_day_numbers_are_not_seconds(read_latest_time):
    with pytest.raises(errors.DataSourceError, match=r"45352\.375.*spreadsheet"):
        read_latest_time([45352.375, 45353.0])
    assert read_latest_time([45352.375, 45353.0], time_format="%s") == "1970-01-01 12:35:53"


def test_seconds_may_include_a_number_that_resembles_a_date(read_latest_time):
    assert read_latest_time([20240301, 20240400]) == "1970-08-23 06:20:00"


def test_a_compact_date_among_other_dates_is_not_seconds(read_latest_time):
    with pytest.raises(errors.DataSourceError, match="time_format"):
        read_latest_time(["20240301", "2024-03-02"])
