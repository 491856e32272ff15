"""`collforge new`. The tests of packaging build what it writes."""

import pytest
from harness import collforge, collforge_json, files_in, write

TYPES = ["call", "plan", "limits", "stream", "dtype", "buffer", "launch", "redop", "memory"]


def test_the_op_is_named_after_its_folder_and_has_the_limit(tmp_path):
    folder = tmp_path / "a b" / "My-Op"
    result = collforge_json("new", folder, "--min-cc", "9.0")
    assert result["name"] == "my_op"
    assert {"op.ini", "my_op.c", "test/test_my_op.c"} <= set(files_in(folder))
    assert not any("@" in (folder / name).read_text() for name in files_in(folder))
    assert collforge("archs", "--op", folder, "--archs=8.0;9.0").stdout == "sm_90\n"


def test_a_name_may_be_part_of_one_of_the_runtimes(tmp_path):
    assert collforge_json("new", tmp_path / "limit")["name"] == "limit"


def test_no_file_is_replaced(tmp_path):
    mine = write(tmp_path / "op1/kernels.cu", "mine")
    assert "already exists" in collforge("new", mine.parent, status=1).stderr
    assert files_in(tmp_path) == ["op1/kernels.cu"]
    assert mine.read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["2fast"], "cannot be a name in C"),
        (["allreduce"], "already has a cf_allreduce"),
        (["comm_init"], "already has a cf_comm_init"),
        *(([name], f"already has a cf_{name}:") for name in TYPES),
        (["register"], "already has a cf_op_register"),
        (["fine", "--min-cc=8.5"], '"8.5"'),
        (["fine", "--min-cc=6.0"], "from 7.0 on"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, arguments, message):
    assert message in collforge("new", *arguments, cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())
