"""Private records, locks, and the rule that tells a wrapper from a shell."""

import json
import subprocess
from contextlib import suppress

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cafleet.errors import DamagedRecordError
from cafleet.store.private.member import MemberFolder, MemberSpec, StoredSpec
from cafleet.system import codec, log, processes
from cafleet.system.locks import Lock

SPEC = StoredSpec(1, MemberSpec("n", "d", "claude", "p", "/caf\udce9", allow=("make *",)))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return MemberFolder(str(tmp_path / "2"))


def test_a_record_states_its_version_and_comes_back_whole(folder, tmp_path):
    folder.spec.write(SPEC)
    stored = json.loads((tmp_path / "2/spec.json").read_text())
    assert (stored["version"], folder.spec.read()) == (2, SPEC)
    folder.write("spec.json", json.dumps(stored | {"version": 3}))
    with pytest.raises(DamagedRecordError, match=r"its format is 3, not 2.*member delete 2"):
        folder.spec.read()


@given(st.sampled_from(MemberSpec._fields), JSON)
def test_a_field_is_refused_or_is_what_was_stored(field, value):
    data = codec.encode(SPEC.spec) | {field: value}
    with suppress(ValueError):
        assert codec.encode(codec.decode(MemberSpec, data)) == data
        assert not isinstance(value, dict) and type(value) is not int


def test_the_log_keeps_to_its_size(folder, monkeypatch, tmp_path):
    monkeypatch.setattr(log, "LARGEST_BYTES", 1000)
    for number in range(200):
        log.note(f"entry {number}")
    files = sorted(tmp_path.rglob("cafleet.log*"))
    assert [path.stat().st_size < 1100 for path in files] == [True, True]
    assert files[0].read_text().endswith("entry 199\n")


def test_a_lock_whose_file_was_removed_still_has_one_holder(tmp_path, monkeypatch):
    first, second, third = (Lock(str(tmp_path / "lock")) for _ in range(3))
    first.take()
    opened = second._open

    def open_just_before_the_removal(*arguments):
        monkeypatch.undo()
        descriptor = opened(*arguments)
        first.discard()
        third.take()
        return descriptor

    monkeypatch.setattr(second, "_open", open_just_before_the_removal)
    assert (second.take(), third.is_ours) == (False, True)
    third.discard()


def test_an_agent_has_the_terminal_just_after_its_script_has_become_it():
    """The multiplexer named the script, an instant before the process table was read."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as agent:
        process = psutil.Process(agent.pid)
        assert processes.has_terminal(process, "sh", pane_pid=agent.pid)
        assert not processes.has_terminal(process, "sh", pane_pid=1)  # a job under a person's shell
