"""Writing a folder: all of it or none, and never over a file that is not provably rosec's."""

import json
import os
import zipfile
from pathlib import Path

import pytest

from rosec.artifact import Artifact
from rosec.errors import RosecError


def artifact(*names, content=b"new", name="Net"):
    own = f"{name}.json"
    fields = {"format": 1, "name": name, "cpu": "native", "files": [*names, own], "functions": {}}
    return Artifact(name, {**dict.fromkeys(names, content), own: json.dumps(fields).encode()})


def contents(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def check_refused(new, folder, *messages):
    before = contents(folder)
    with pytest.raises(RosecError) as refusal:
        new.write(folder)
    assert contents(folder) == before
    for message in messages:
        assert message in str(refusal.value)


def test_missing_folders_are_made(tmp_path):
    artifact("Net.c").write(tmp_path / "a" / "b")
    assert contents(tmp_path).keys() == {"a", "a/b", "a/b/Net.c", "a/b/Net.json"}


def test_a_file_where_a_folder_is_needed_is_named(tmp_path):
    (tmp_path / "a").touch()
    with pytest.raises(RosecError, match="/a is a file"):
        artifact("Net.c").write(tmp_path / "a" / "b")


def test_what_is_stale_goes_and_the_users_files_stay(tmp_path):
    artifact("Net.f90", "Net.weights", "Makefile", content=b"old").write(tmp_path)
    own = dict.fromkeys(("main.f90", "main.o", "Net.c", "other.json"), b"the user's")
    for name, content in own.items():
        (tmp_path / name).write_bytes(content)
    new = artifact("Net.ll", "Net.o", "Makefile")
    new.write(tmp_path)
    assert contents(tmp_path) == {**new.files, **own}


def test_a_manifest_deletes_nothing_outside_its_folder(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "precious").write_bytes(b"new")
    (tmp_path / "out" / "Net.json").write_bytes(artifact("../precious").files["Net.json"])
    artifact("Net.c").write(tmp_path / "out")
    assert (tmp_path / "precious").exists()


def test_every_file_in_the_way_is_named(tmp_path):
    (tmp_path / "Makefile").write_text("# runs rosec\nall: solver")
    (tmp_path / "Net.f90").write_text("module by_hand")
    (tmp_path / "Net.h").mkdir()
    (tmp_path / "Net.pc").symlink_to("nowhere")
    os.mkfifo(tmp_path / "Net.weights")
    check_refused(
        artifact("Net.f90", "Net.h", "Net.pc", "Net.weights", "Makefile"),
        tmp_path,
        *("Makefile was not written", "Net.f90 was not written", "Net.h is a folder"),
        *("Net.pc is a symbolic link", "Net.weights is not a regular file"),
    )


@pytest.mark.parametrize(
    "text", ['{"files": ["main.c", "Net.json"]}', "[1]", "", "[" * 10**5, '{"format": 1}']
)
def test_a_manifest_that_is_not_ours_proves_nothing(tmp_path, text):
    (tmp_path / "Net.json").write_text(text)
    (tmp_path / "main.c").write_text("int main;")
    check_refused(artifact("Net.c"), tmp_path, "Net.json was not written")


@pytest.mark.parametrize("name", ["Net.c", "Net_self_test.c", "Net.json"])
def test_an_edited_file_is_neither_replaced_nor_deleted(tmp_path, name):
    artifact("Net.c", "Net_self_test.c", content=b"native").write(tmp_path)
    path = tmp_path / name
    path.write_bytes(path.read_bytes().replace(b"native", b"edited"))
    check_refused(artifact("Net.c"), tmp_path, f"{name} was changed")
    path.unlink()
    if name != "Net.json":
        artifact("Net.c").write(tmp_path)


def test_a_link_in_place_of_a_generated_file_stays(tmp_path):
    artifact("Net.c", content=b"old").write(tmp_path)
    (tmp_path / "Net.c").rename(tmp_path / "kept.c")
    (tmp_path / "Net.c").symlink_to("kept.c")
    check_refused(artifact("Net.c"), tmp_path, "Net.c is a symbolic link")


def test_other_line_ends_are_no_edit(tmp_path):
    artifact("Net.c", content=b"a\nb\n").write(tmp_path)
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    artifact("Net.c").write(tmp_path)
    assert contents(tmp_path) == artifact("Net.c").files


def test_a_second_model_does_not_take_the_build_files(tmp_path):
    artifact("a.f90", "Makefile", name="a", content=b"builds a").write(tmp_path)
    check_refused(artifact("Net.f90", "Makefile"), tmp_path, "Makefile belongs to the model 'a'")


def test_a_header_that_two_models_share_stays_while_one_needs_it(tmp_path):
    for name in ("a", "b"):
        artifact(f"{name}.c", "rosec-conv.h", name=name).write(tmp_path)
    other_version = artifact("a.c", "rosec-conv.h", name="a", content=b"newer")
    check_refused(other_version, tmp_path, "rosec-conv.h belongs to the model 'b'")
    artifact("a.c", name="a").write(tmp_path)
    assert (tmp_path / "rosec-conv.h").exists()
    artifact("b.c", name="b").write(tmp_path)
    assert not (tmp_path / "rosec-conv.h").exists()


BANNER = b"The network 'Net', compiled by rosec for native. Do not edit."
WITHOUT_DIGESTS = {
    "Net.f90": b"! " + BANNER + b"\nmodule Net",
    "Makefile": b"# " + BANNER + b"\n",
    "Net.o": b"\x7fELF\0Net_run\0",
    "Net.weights": b"ROSECWTS\1",
    "rosec-conv-f32.h": b"/* A convolution. */\n#ifndef ROSEC_CONV_F32_INCLUDED\n",
}


@pytest.fixture
def released(tmp_path):
    """A folder as version 0.1.0 wrote it."""
    fields = json.loads(artifact(*WITHOUT_DIGESTS).files["Net.json"])
    del fields["sha256"]
    for name, content in {**WITHOUT_DIGESTS, "Net.json": json.dumps(fields).encode()}.items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


def test_a_folder_without_digests_is_known_by_its_marks_and_kept(released, caplog):
    before = contents(released)
    artifact("Net.f90").write(released)
    with zipfile.ZipFile(kept := released / "Net-0.1.0.zip") as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == before
    assert str(kept) in caplog.text
    kept.unlink()
    assert contents(released) == artifact("Net.f90").files


def test_an_earlier_archive_is_not_replaced(released):
    (released / "Net-0.1.0.zip").write_text("mine")
    check_refused(artifact("Net.f90"), released, "Net-0.1.0.zip is where")


@pytest.mark.parametrize("name", WITHOUT_DIGESTS)
def test_without_digests_a_file_needs_its_mark_and_its_age(released, name):
    later = (released / "Net.json").stat().st_mtime + 60
    os.utime(released / name, (later, later))
    check_refused(artifact("Net.f90"), released, f"{name} was changed")
    (released / name).write_text("by hand, for rosec")
    check_refused(artifact("Net.f90"), released, f"{name} was not written")


@pytest.mark.parametrize("folder", ["earlier", "new/nested"])
@pytest.mark.parametrize("step", ["write_bytes", "rename"])
@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failure_at_any_step_leaves_everything_as_it_was(
    tmp_path, monkeypatch, folder, step, failure
):
    artifact("Net.c", "Net.h", "Net.pc", content=b"old").write(tmp_path / "earlier")
    before, sound = contents(tmp_path), getattr(Path, step)
    for successes in range(3 if step == "write_bytes" or folder != "earlier" else 7):
        calls = iter(range(100))

        def fail_once(path, argument, calls=calls, successes=successes):
            if next(calls) == successes:
                raise failure
            return sound(path, argument)

        monkeypatch.setattr(Path, step, fail_once)
        with pytest.raises(type(failure)):
            artifact("Net.c", "Net.h").write(tmp_path / folder)
        assert contents(tmp_path) == before
