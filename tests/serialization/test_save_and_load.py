"""`save`, `load` and `load_state_dict`."""

import errno
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import assert_raises_unchanged, update_metric, update_with_rows
from metric_cases import Huber

import streammetrics as sm

pytestmark = pytest.mark.filterwarnings("ignore:.*max_bins")


def test_loading_imports_nothing_but_pickle_does(tmp_path):
    update_metric(Huber(), 0, 3).save(tmp_path / "state")
    (tmp_path / "pickle").write_bytes(pickle.dumps(update_metric(Huber(), 0, 3)))

    def run_expression(code, path):
        command = [
            sys.executable,
            "-c",
            f"import sys, pickle, streammetrics as sm; print({code}.get())",
            path,
        ]
        return subprocess.run(
            command, cwd=Path(__file__).parents[1], capture_output=True, text=True
        )

    assert (
        "'metric_cases.Huber', which is not defined here"
        in run_expression("sm.load(sys.argv[1])", tmp_path / "state").stderr
    )
    assert (
        run_expression("pickle.load(open(sys.argv[1], 'rb'))", tmp_path / "pickle").stdout
        == "2.5\n"
    )


def test_a_full_disk_leaves_the_previous_file_intact(tmp_path):
    pytest.importorskip("resource")
    saved = update_metric(sm.ROCAUC(), 1, 0.5)
    saved.save(tmp_path / "state")
    # RLIMIT_FSIZE makes the write fail, as a full disk would.
    code = """
import resource, sys, streammetrics as sm
m = sm.ROCAUC(); m.update([1] * 9000, list(range(9000))); m.to_bytes()
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
try: m.save(sys.argv[1])
except OSError as error: print(error.errno)
"""
    assert (
        int(subprocess.check_output([sys.executable, "-c", code, tmp_path / "state"]))
        == errno.EFBIG
    )
    assert (sm.load(tmp_path / "state"), os.listdir(tmp_path)) == (saved, ["state"])


def test_saving_keeps_a_files_permissions_and_links(tmp_path):
    (tmp_path / "real").touch(mode=0o600)
    (tmp_path / "link").symlink_to("real")
    sm.MAE().save(tmp_path / "link")
    assert (sm.load(tmp_path / "real"), (tmp_path / "real").stat().st_mode & 0o777) == (
        sm.MAE(),
        0o600,
    )


def test_a_state_dict_with_other_parameters_is_rejected():
    with assert_raises_unchanged(update_with_rows(sm.NDCG(3), 1, 1, 1.0), "k differs") as metric:
        metric.load_state_dict(sm.NDCG(4).state_dict())
    with assert_raises_unchanged(metric, "not a streammetrics state_dict"):
        metric.load_state_dict({"weight": 1})


@pytest.mark.skipif(os.name != "posix", reason="needs pipes and owners")
def test_saving_writes_through_pipes_and_keeps_file_ownership(tmp_path):
    metric = update_metric(sm.MAE(), 1, 3)
    os.mkfifo(tmp_path / "pipe")
    descriptor = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    metric.save(tmp_path / "pipe")
    assert sm.from_bytes(os.read(descriptor, 10_000)) == metric
    os.close(descriptor)
    assert (tmp_path / "pipe").is_fifo()
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    (tmp_path / "state").touch()
    os.chown(tmp_path / "state", *owner)
    metric.save(tmp_path / "state")
    assert ((stat := (tmp_path / "state").stat()).st_uid, stat.st_gid) == owner
