import pytest

from livelineage.acquisition.microscope.errors import MicroscopeError
from livelineage.acquisition.microscope.journal import FolderJournal


@pytest.mark.parametrize("left", [b"", bytes(40), b'{"stacks": '])
def test_a_page_that_a_power_cut_spoiled_is_read_from_its_copy(tmp_path, left):
    journal = FolderJournal(tmp_path, {})
    for stacks in range(20):
        journal.write("progress", {"stacks": stacks})
    journal.close(keep=True)
    (tmp_path / "progress.json").write_bytes(left)
    journal = FolderJournal(tmp_path, {})
    assert journal.read("progress") == {"stacks": 19}
    (tmp_path / "progress.spare").write_bytes(left)
    with pytest.raises(MicroscopeError, match="damaged"):
        journal.read("progress")
    journal.close(keep=True)
