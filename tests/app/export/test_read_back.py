"""Each export, read by its own ecosystem's reader where there is one."""

import csv
import struct
import zipfile
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import zarr

from livelineage import data_frame, napari_tracks, open_movie
from livelineage.acquisition.stream import ReadAs
from livelineage.curated import read_lineage
from livelineage.export import export

VOXELS = ("t", "z_voxel", "y_voxel", "x_voxel")


def links_of(rows):
    return [(p, i) for i, p in zip(rows["id"], rows["parent_id"], strict=True) if p >= 0]


def test_tables(run, tmp_path, same_lineage):
    for name in ("a.csv", "a.parquet"):
        assert export(run, tmp_path / name) == 9
    table, text = pd.read_parquet(tmp_path / "a.parquet"), pd.read_csv(tmp_path / "a.csv")
    pd.testing.assert_frame_equal(table, data_frame(run.folder))
    nuclei = run.nuclei()
    assert list(text) == list(table)
    for name in nuclei.dtype.names:
        np.testing.assert_array_equal(table[name].to_numpy(nuclei.dtype[name]), nuclei[name])
        if name != "name":
            np.testing.assert_allclose(text[name], nuclei[name])
    assert table["time_s"].tolist() == (30 * nuclei["t"]).tolist()
    assert text["name"].fillna("")[:3].tolist() == ["AB", "'=1+1,\"<&>\n", ""]


def test_geff(run, tmp_path, same_lineage):
    import geff
    from geff.validate.data import ValidationConfig

    export(run, tmp_path / "a.geff")
    checks = ValidationConfig(graph=True, sphere=True, lineage=True, tracklet=True)
    graph, metadata = geff.read(tmp_path / "a.geff", data_validation=checks, backend="networkx")
    same_lineage({n: [d[c] for c in "tzyx"] for n, d in graph.nodes.items()}, graph.edges)
    assert [axis.name for axis in metadata.axes] == ["t", *"zyx"[-len(run.info.shape) :]]
    [level] = (key for key, stated in metadata.node_props_metadata.items() if "µ" in stated.name)
    assert (graph.nodes[1][level], level in graph.nodes[2]) == (8, False)
    assert (graph.nodes[1]["name"], graph.edges[0, 2]) == ('=1+1,"<&>\n', {"confidence": 0.75})


def test_ctc_and_labels(run, tmp_path, same_lineage):
    from traccuracy.loaders import load_ctc_data

    notes = []
    export(run, tmp_path / "01_RES", notes=notes)
    assert "ellipsoids" in notes[0]
    loaded = load_ctc_data(str(tmp_path / "01_RES"))
    nodes = loaded.graph.nodes
    same_lineage(
        {n: [d.get(c, 0) for c in "tzyx"] for n, d in nodes.items()}, loaded.graph.edges, VOXELS
    )
    table = pd.read_csv(tmp_path / "01_RES/nuclei.csv")
    voxels = table[list(VOXELS)].drop(columns=["z_voxel"] * (len(run.info.shape) == 2))
    assert loaded.segmentation[tuple(voxels.to_numpy(int).T)].tolist() == table["label"].tolist()

    export(run, tmp_path / "labels.ome.zarr")
    movie = open_movie(tmp_path / "labels.ome.zarr")
    np.testing.assert_array_equal([frame.image for frame in movie], loaded.segmentation)
    assert (movie.info.voxel_size, movie.info.interval_s) == (run.info.voxel_size, 30)


def test_labels_in_ome_zarrs_own_reader(run, tmp_path):
    reader, io = (pytest.importorskip(f"ome_zarr.{name}") for name in ("reader", "io"))
    export(run, tmp_path / "a.ome.zarr")
    [node] = (n for n in reader.Reader(io.parse_url(tmp_path / "a.ome.zarr"))() if n.data)
    assert any(isinstance(spec, reader.Label) for spec in node.specs)
    np.testing.assert_array_equal(node.data[0], zarr.open_array(tmp_path / "a.ome.zarr/0"))


def read_svb(file):
    data, at, records = file.read_bytes(), 4, []
    for _ in range(int.from_bytes(data[:4], "little")):
        *header, count = struct.unpack_from("<iQ3QI", data, at)
        records.append((header, np.frombuffer(data, "<u8", count, at + 40).astype(int)))
        at += 40 + 8 * count
    assert at == len(data)
    return records


def read_gaussians(file):
    """With the centroid of each one's supervoxels, where there is an .svb."""
    gaussians = [
        {
            key: np.array(text.split(" ")[: -1 if " " in text else 1], float)
            for key, text in g.items()
        }
        for g in ElementTree.parse(file).getroot()
    ]
    records = read_svb(file.with_suffix(".svb"))
    for gaussian in gaussians:
        owned = [records[int(index)] for index in gaussian["svIdx"]]
        _, size, *sizes = owned[0][0]
        assert size == 4 * np.prod(sizes)
        assert all((np.diff(voxels) > 0).all() for _, voxels in owned)
        voxels = np.concatenate([voxels for _, voxels in owned])
        gaussian["centroid"] = np.mean(np.unravel_index(voxels, sizes, order="F"), axis=1)
    return gaussians


def test_tgmm(run, tmp_path, same_lineage):
    export(run, tmp_path / "tgmm", "tgmm")
    places, links = {}, []
    for t in range(5):
        for row, g in enumerate(read_gaussians(tmp_path / f"tgmm/GMEMfinalResult_frame{t:04}.xml")):
            assert (g["id"], g["svIdx"]) == (row, row)
            np.testing.assert_allclose(g["centroid"], g["m"])
            places[t, row] = (t, *g["m"][::-1])
            links += [((t - 1, int(g["parent"][0])), (t, row))] * bool(g["parent"] >= 0)
    same_lineage(places, links, VOXELS)
    sigma = np.sqrt(np.diag(np.linalg.inv(g["nu"] * g["W"].reshape(3, 3))))
    np.testing.assert_allclose(2 * sigma, [4.5, 4.5, 2.25], rtol=1e-5)


def test_tgmm_is_laid_out_like_tgmms_own(make_run, tmp_path, shared_data):
    export(make_run(), tmp_path / "tgmm", "tgmm")
    name = "GMEMfinalResult_frame0000.xml"
    ours, theirs = (
        read_gaussians(f / name)
        for f in (tmp_path / "tgmm", shared_data / "drosophila/tgmm-output")
    )
    assert [(k, len(v)) for k, v in ours[0].items()] == [(k, len(v)) for k, v in theirs[0].items()]
    assert np.median([np.abs(g["centroid"] - g["m"]).max() for g in theirs]) < 1


@pytest.mark.parametrize("kind", ["trackmate", "mamut"])
def test_trackmate_xml(run, tmp_path, same_lineage, kind):
    export(run, tmp_path / f"a-{kind}.xml")
    root = ElementTree.parse(tmp_path / f"a-{kind}.xml").getroot()
    spots = {spot.get("ID"): spot.attrib for spot in root.iter("Spot")}
    same_lineage(
        {n: [s["FRAME"], *(s[f"POSITION_{axis}"] for axis in "ZYX")] for n, s in spots.items()},
        [(edge.get("SPOT_SOURCE_ID"), edge.get("SPOT_TARGET_ID")) for edge in root.iter("Edge")],
    )
    tracks = [[each.get("TRACK_ID") for each in root.iter(tag)] for tag in ("Track", "TrackID")]
    assert tracks == [["4", "5", "6"]] * 2
    assert [track.get("name") for track in root.iter("Track")] == [f"Track_{n}" for n in (0, 1, 4)]
    declared = {f.get("name"): f.get("feature") for f in root.find(".//SpotFeatures")}
    assert spots["1"].keys() == {"ID", "name", *declared.values()}
    level = declared[f"intensity_{run.info.channels[0]}"]
    assert (spots["1"]["name"], spots["1"][level], spots["2"][level]) == ('=1+1,"<&>\n', "8", "NaN")


def test_mamut_has_all_that_its_sample_has(make_run, tmp_path, shared_data):
    export(make_run(), tmp_path / "mamut.xml")
    ours, theirs = (
        {
            (e.tag, key)
            for e in ElementTree.parse(file).iter()
            for key in (*e.attrib, *(c.tag for c in e))
        }
        for file in (tmp_path / "mamut.xml", shared_data / "organoid/mamut_deconv.xml")
    )
    assert theirs <= ours


def test_mamut_follows_the_viewers_registration(make_run, tmp_path, write_bdv):
    write_bdv(tmp_path / "data.xml", [np.zeros((5, 1, 2, 2, 2), np.uint16)])
    export(make_run(images=str(tmp_path / "data.xml"), read_as=ReadAs()), tmp_path / "mamut.xml")
    root = ElementTree.parse(tmp_path / "mamut.xml")
    spot = root.find(".//Spot[@ID='2']")
    assert [float(spot.get(f"POSITION_{axis}")) for axis in "XYZ"] == [3 * 20 + 6, 2 * 12, 8 * 4]
    assert root.find(".//ImageData").get("filename") == "data.xml"


def test_trackmate_in_pycellin(run, tmp_path, same_lineage):
    pycellin = pytest.importorskip("pycellin")
    export(run, tmp_path / "trackmate.xml")
    model = pycellin.load_TrackMate_XML(tmp_path / "trackmate.xml", True, True)
    lineages, columns = model.get_cell_lineages(), ("FRAME", "cell_z", "cell_y", "cell_x")
    places = {n: [d[c] for c in columns] for lin in lineages for n, d in lin.nodes.items()}
    same_lineage(places, [edge for lineage in lineages for edge in lineage.edges])


def test_mamut_in_lineagetree(run, tmp_path, same_lineage):
    lineagetree = pytest.importorskip("lineagetree")
    export(run, tmp_path / "mamut.xml")
    tree = lineagetree.read_from_mamut_xml(str(tmp_path / "mamut.xml"))
    times = tree.time | {8: 4}  # of a spot without links it keeps only the position
    places = {node: (times[node], *place[::-1]) for node, place in tree.pos.items()}
    same_lineage(places, tree.edges)


def test_acetree(run, tmp_path, same_lineage):
    export(run, tmp_path / "a.zip")
    rows = read_lineage(tmp_path / "a.zip")  # the XML beside it has the scale
    same_lineage({row["id"]: [row[c] for c in "tzyx"] for row in rows}, links_of(rows))
    assert rows[["name", "expression"]][:3].tolist() == [("AB", 7), ("=1+1__<&>_", 8), ("Nuc1", 0)]


def acetree_frames(file, times):
    with zipfile.ZipFile(file) as archive:
        texts = [archive.read(f"nuclei/t{time:03}-nuclei").decode() for time in times]
    return [list(csv.reader(text.splitlines(), skipinitialspace=True)) for text in texts]


def test_acetree_is_laid_out_like_acetrees_own(make_run, tmp_path, shared_data):
    export(make_run(), tmp_path / "a.zip")
    [sample] = (shared_data / "formats/acetree").glob("*.zip")
    for now, after in (
        acetree_frames(tmp_path / "a.zip", (2, 3)),
        acetree_frames(sample, (20, 21)),
    ):
        assert {len(row) for row in now} == {21}
        for row in (row for row in now if row[1] == "1"):
            children = [child[0] for child in after if child[1:3] == ["1", row[0]]]
            assert sorted(row[3:5]) == sorted([*children, "-1", "-1"][:2])
            assert all(field.lstrip("-").isdecimal() for field in (*row[:7], row[8], *row[10:14]))


@pytest.mark.parametrize("in_napari", [False, True])
def test_napari(run, same_lineage, in_napari):
    given = napari_tracks(run)
    if in_napari:
        layer = pytest.importorskip("napari.components").ViewerModel().add_tracks(**given)
        layer.color_by = "confidence"
        given = {"data": layer.data, "graph": layer.graph, "features": layer.features}
    data, rows = given["data"], np.arange(len(given["data"]))
    links = [(row, row + 1) for row in rows[:-1] if data[row, 0] == data[row + 1, 0]]
    for track, [mother] in given["graph"].items():
        links.append((rows[data[:, 0] == mother][-1], rows[data[:, 0] == track][0]))
    same_lineage(dict(enumerate(data[:, 1:])), links, ("t", *"zyx"[-len(run.info.shape) :]))
    np.testing.assert_array_equal(given["features"]["x"], data[:, -1])
