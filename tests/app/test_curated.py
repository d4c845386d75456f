import gzip
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livelineage import sulston
from livelineage.curated import LineageError, parent_rows, read_lineage

NAMED = """name,t,z,y,x,radius,expression
EMS,1,1.5,2,3,2.5,10
ABa,1,4,5,6,3,
MS,2,1,2,2,2,-4
E,2,1,2,4,2,30
ABa,2,4,5,6.5,3,1
"""
CD = """cellTime,cell,time,none,global,local,blot,cross,z,x,y,size,gweight
EMS:1,EMS,1,9,9,9,-5,9,3.0,100,200,60,7
E:2,E,2,9,9,9,40,9,5.0,110,200,40,7
MS:2,MS,2,9,9,9,2,9,5.0,90,200,40,7
"""
LINKED = "id,parent_id,t,z,y,x,scored\n7,-1,0,1,2,3,True\n9,7,1,1,2,4,False\n"


def read(tmp_path, content, name="lineage.csv", **options):
    file = tmp_path / name
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_lineage(file, **options)


def mothers(table):
    return [table["name"][row] if row >= 0 else None for row in parent_rows(table)]


def test_names_link_a_table_without_ids(tmp_path):
    table = read(tmp_path, NAMED)
    assert mothers(table) == [None, None, "EMS", "EMS", "ABa"]
    assert table[["t", "z", "y", "x", "radius", "expression"]][0].tolist() == (
        1,
        1.5,
        2,
        3,
        2.5,
        10,
    )
    assert np.isnan(table["expression"][1])
    assert np.isnan(table["time_s"]).all()


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress(NAMED.encode(), mtime=0),
        NAMED.encode("utf-8-sig"),
        NAMED.replace(",", "\t").encode("utf-16"),
        NAMED.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        NAMED.upper(),
        NAMED.replace(",", " , "),
        "Embryo 3, 20 °C\n\n".encode("latin-1") + NAMED.replace("MS,2", "\n,,,,,,\nMS,2").encode(),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, saved):
    assert read(tmp_path, saved).tobytes() == read(tmp_path, NAMED).tobytes()


def test_ids_flags_and_the_first_channel_are_read(tmp_path):
    table = read(tmp_path, LINKED)
    assert table[["id", "parent_id", "scored"]].tolist() == [(7, -1, True), (9, 7, False)]
    table = read(tmp_path, "id,parent_id,t,y,x,time_s,intensity,intensity_red\n1,0,4,2,3,60,8,5\n")
    assert table[["parent_id", "z", "time_s", "expression"]].tolist() == [(-1, 0, 60, 5)]


def test_pixels_need_a_scale(tmp_path):
    with pytest.raises(LineageError, match="--voxel-size"):
        read(tmp_path, CD, "CDone.csv")
    given_scale = read(tmp_path, CD, "CDone.csv", voxel_size=(0.5, 0.1, 0.1))
    fields = ["t", "z", "y", "x", "radius", "expression"]
    assert given_scale[fields][0].tolist() == (0, 1, 20, 10, 3, -5)
    (tmp_path / "one.xml").write_text('<embryo><resolution xyRes="0.1" zRes="0.5"/></embryo>')
    assert read(tmp_path, CD, "CDone.csv").tobytes() == given_scale.tobytes()


def test_a_zip_is_linked_by_predecessor_without_its_deleted_nuclei(tmp_path):
    rest = "9, 0, 0, 0, , 50, 0, 0, 20, 0, \n"
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(
            "nuclei/t002-nuclei",
            f"1, 1, 2, -1, -1, 5, 5, 3.0, 4, E, {rest}2, 1, 2, -1, -1, 9, 5, 3.0, 4, MS, {rest}",
        )
        archive.writestr(
            "nuclei/t001-nuclei",
            f"1, 0, -1, -1, -1, 0, 0, 1.0, 4, , {rest}2, 1, -1, 1, 2, 7, 5, 3.0, 6, EMS, {rest}",
        )
    table = read_lineage(tmp_path / "a.zip", (2, 1, 1))
    assert mothers(table) == [None, "EMS", "EMS"]
    assert table[["t", "z", "x", "radius", "expression"]][0].tolist() == (0, 4, 7, 3, 30)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header"),
        ("a,b\n1,2\n", "no header"),
        ("name,t,z,y,x\n", "no nuclei"),
        ("name,t,z,y,x,x\n", "two columns called x"),
        (NAMED + "E,2,1,2,4,2,30\n", "E is listed twice at t = 2"),
        (NAMED + "\nE,3,1,two,4,2,30\n", "line 8: y must be a number, not 'two'"),
        (NAMED + "E,3.5,1,2,4,2,30\n", "line 7: t must be a whole number"),
        (NAMED + "E,3,1\n", "line 7 has 3 fields"),
        (NAMED + "Total,8,5,10,20,10,150\n", "'Total' is not a nucleus"),
        (NAMED + ",3,1,2,4,2,30\n", "no name"),
        (LINKED + "9,7,1,1,2,4,1\n", "id 9 is on several rows"),
        (LINKED + "10,9,1,1,2,4,1\n", "not in an earlier frame"),
        (gzip.compress(NAMED.encode(), mtime=0)[:-20], "cannot read"),
    ],
)
def test_errors_name_the_cause(tmp_path, content, message):
    with pytest.raises(LineageError, match=message):
        read(tmp_path, content)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, len(NAMED)), st.binary(max_size=4), st.sampled_from(["a.csv", "a.zip"]))
def test_damage_gives_a_table_or_a_clear_error(tmp_path_factory, place, noise, name):
    damaged = NAMED.encode()[:place] + noise + NAMED.encode()[place + 1 :]
    try:
        table = read(tmp_path_factory.mktemp("damaged"), damaged, name)
    except LineageError:
        return
    assert np.isfinite(table["x"]).all()


def test_sulston_names():
    assert sulston.ancestry("Eal") == ["Eal", "Ea", "E", "EMS", "P1", "P0"]
    assert [sulston.canonical(name) for name in ("abPLpa", "ems", "Nuc1")] == [
        "ABplpa",
        "EMS",
        None,
    ]
