import pytest
from evaluation_fixtures import create_ratings

from streammetrics.cli import main


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = create_ratings()
    table[:1000].to_csv("a.csv", index=False)
    table[1000:].to_parquet("b.parquet")

    def invoke_main(arguments):
        return main(arguments.split()), *capsys.readouterr()

    return invoke_main
