import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import zarr

from neurill.sinks.claims import Claim, replacing
from neurill.sinks.protection import check_store
from neurill.sinks.store.writing import create_store

WRITER = """
import sys
from neurill.sinks.claims import Claim
claim = Claim(sys.argv[1])
claim.draft.write_text("half")
print(flush=True)
sys.stdin.read()
"""


def write(path):
    with replacing(path) as draft:
        draft.write_text("whole")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs flock")
@pytest.mark.parametrize("next_name", ["a.txt", "b.txt"])
def test_a_claim_and_its_folder_last_as_long_as_their_process(tmp_path, next_name):
    command = [sys.executable, "-c", WRITER, tmp_path / "a.txt"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(FileExistsError, match="being written by another process"):
            write(tmp_path / "a.txt")
        write(tmp_path / "b.txt")
        assert [path.read_text() for path in tmp_path.glob(".*/new/a.txt")] == ["half"]
        writer.kill()
    write(tmp_path / next_name)
    assert names(tmp_path) == sorted({"b.txt", next_name})


def test_room_is_measured_without_what_a_killed_writer_left(tmp_path):
    os.close(Claim(tmp_path / "a.zarr").lock)
    check_store(tmp_path / "b.zarr", overwrite=False)
    assert not names(tmp_path)


def test_folders_without_a_lock_of_this_machine_go_once_they_are_idle(tmp_path):
    kinds = {"busy": ["new"], "idle": ["new"], "only-copy": ["new", "old"], "remote": ["lock"]}
    for kind, files in kinds.items():
        (folder := tmp_path / f".neurill-partial-{kind}").mkdir()
        for file in files:
            (folder / file).write_text("elsewhere\n")
        for path in [folder, *folder.iterdir()] if kind in ("idle", "only-copy") else [folder]:
            os.utime(path, (0, 0))
    write(tmp_path / "a.txt")
    left = [name.removeprefix(".neurill-partial-") for name in names(tmp_path)]
    assert left == ["busy", "only-copy", "remote", "a.txt"]


def test_a_kill_between_two_renames_costs_no_store(tmp_path, monkeypatch):
    with create_store(path := tmp_path / "a.zarr", kind="result", attrs={"first": True}):
        pass
    claim = Claim(path)
    claim.draft.mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda *_: os.close(claim.lock))
        claim.publish()
    assert not path.exists()
    write(tmp_path / "b.txt")
    assert names(tmp_path) == ["a.zarr", "b.txt"] and zarr.open(path).attrs["first"]


def test_writes_that_outlast_an_error_leave_no_folder(tmp_path, monkeypatch):
    put, finished = zarr.storage.LocalStore.set, []

    async def slowly(store, key, value):
        if key.endswith("c/0"):
            raise OSError("full")
        await asyncio.sleep(0.1 * key.endswith("c/1"))
        await put(store, key, value)
        finished.append(key)

    monkeypatch.setattr(zarr.storage.LocalStore, "set", slowly)
    with pytest.raises(OSError, match="full"), create_store(tmp_path / "a", kind="result") as root:
        root.create_array("x", data=np.ones(2), chunks=(1,))
    time.sleep(0.2)
    assert "x/c/1" in finished and not names(tmp_path)


def test_a_file_keeps_its_permissions_and_a_link_its_target(tmp_path):
    (target := tmp_path / "a.txt").touch(0o600)
    (link := tmp_path / "link.txt").symlink_to(target)
    write(link)
    assert link.is_symlink() and target.read_text() == "whole"
    assert target.stat().st_mode & 0o777 == 0o600
