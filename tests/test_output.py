"""csbench replaces or deletes only what it wrote."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from csbench.output import MANIFEST, output_folder


def put(folder, name, contents):
    with output_folder(folder) as output:
        return output.write(name, contents)


def remove(folder, name):
    with output_folder(folder) as output:
        output.remove(name)


def held(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != MANIFEST)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_its_own_files_are_replaced_and_deleted(tmp_path):
    for contents in ("old", "new"):
        assert put(tmp_path, "a/b.txt", contents) == tmp_path / "a/b.txt"
    assert held(tmp_path) == {"a/b.txt": "new"}
    assert len((tmp_path / MANIFEST).read_text().splitlines()) == 1
    remove(tmp_path, "a/b.txt")
    assert held(tmp_path) == {}


def test_a_taken_name_gives_one_other_name_until_it_is_free(tmp_path):
    (tmp_path / "a.txt").write_text("mine")
    for contents in ("old", "new"):
        with output_folder(tmp_path) as output:
            output.write("a.txt", contents)
        assert "a.csbench.txt" in output.notices()[0]
    assert held(tmp_path) == {"a.txt": "mine", "a.csbench.txt": "new"}
    (tmp_path / "a.txt").unlink()
    put(tmp_path, "a.txt", "newer")
    assert held(tmp_path) == {"a.txt": "newer"}


def test_edited_files_are_kept(tmp_path):
    put(tmp_path, "a.txt", "first").write_text("edited")
    put(tmp_path, "a.txt", "second").write_text("edited too")
    assert put(tmp_path, "a.txt", "third").name == "a.csbench-2.txt"
    remove(tmp_path, "a.txt")
    assert held(tmp_path) == {"a.txt": "edited", "a.csbench.txt": "edited too"}


def test_a_writer_gets_a_path_with_the_right_ending(tmp_path):
    with output_folder(tmp_path) as output:
        path = output.write_with("a.npy", lambda path: np.save(path, 3))
    assert np.load(path) == 3
    assert {each.name for each in tmp_path.iterdir()} == {"a.npy", MANIFEST}


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    def half(path):
        path.write_text("ha")
        raise KeyboardInterrupt

    put(tmp_path, "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), output_folder(tmp_path) as output:
        output.write_with("a.txt", half)
    assert held(tmp_path) == {"a.txt": "old"}


@pytest.mark.parametrize("is_renamed", [False, True])
def test_an_interrupt_makes_it_forget_nothing(tmp_path, monkeypatch, is_renamed):
    def replace(source, target):
        if is_renamed:
            source.rename(target)
        raise KeyboardInterrupt

    put(tmp_path, "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), output_folder(tmp_path) as output:
        output.write("b.txt", "old")
        monkeypatch.setattr(Path, "replace", replace)
        output.write("a.txt", "new")
    monkeypatch.undo()
    for name in ("a.txt", "b.txt"):
        put(tmp_path, name, "newer")
    assert held(tmp_path) == {"a.txt": "newer", "b.txt": "newer"}


def test_links_are_never_written_through(tmp_path):
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    elsewhere.mkdir()
    put(out, "a.txt", "ours").rename(elsewhere / "a.txt")
    put(out, "sub/b.txt", "ours").rename(elsewhere / "b.txt")
    (out / MANIFEST).rename(elsewhere / "list")
    (out / "sub").rmdir()
    for name, target in {"a.txt": "a.txt", "sub": ".", "c.txt": "absent", MANIFEST: "list"}.items():
        (out / name).symlink_to(elsewhere / target)
    before, names = held(elsewhere), ["a.txt", "sub/b.txt", "c.txt"]
    written = [put(out, name, "new").relative_to(out).as_posix() for name in names]
    assert written == ["a.csbench.txt", "sub.csbench/b.txt", "c.csbench.txt"]
    for name in names:
        remove(out, name)
    assert held(elsewhere) == before and all((out / n).is_symlink() for n in ("a.txt", "sub"))


def test_a_folder_or_file_in_the_way_stays(tmp_path):
    (tmp_path / "a.txt").mkdir()
    (tmp_path / "sub").write_text("mine")
    put(tmp_path, "a.txt", "a")
    put(tmp_path, "sub/b.txt", "b")
    assert held(tmp_path) == {"sub": "mine", "a.csbench.txt": "a", "sub.csbench/b.txt": "b"}


def test_an_edited_manifest_reaches_nothing_outside(tmp_path):
    out, mine = tmp_path / "out", tmp_path / "a.txt"
    mine.write_text("mine")
    put(out, "a.txt", "old")
    digest = hashlib.sha256(b"mine").hexdigest()
    with (out / MANIFEST).open("ab") as manifest:
        for name in ("../a.txt", str(mine)):
            manifest.write(json.dumps([name, digest]).encode() + b"\n")
        manifest.write(b'\xff\xfe\n{"a": 1}\n[1, 2]\n["cut off')
    assert put(out, "a.txt", "new") == out / "a.txt"
    remove(out, "a.txt")
    for name in ("../a.txt", str(mine)):
        with pytest.raises(ValueError, match="not inside"):
            remove(out, name)
    assert held(tmp_path) == {"a.txt": "mine"}
