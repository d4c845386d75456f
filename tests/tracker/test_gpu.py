import importlib
import pkgutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from threading import Barrier
from types import FunctionType

import numpy as np
import pytest

import livelineage.tracker
from livelineage.acquisition.simulation import demo_movie
from livelineage.tracker import DeviceError, Tracker, select_device, warm_up
from livelineage.tracker.device.cpu import Cpu
from livelineage.tracker.device.kernel import Kernel
from livelineage.tracker.segmentation import resampling
from livelineage.tracker.segmentation.filtering import band_pass
from livelineage.tracker.segmentation.resampling import load
from livelineage.tracker.segmentation.watershed import watershed
from livelineage.tracker.selection import check_against_cpu


def every_kernel():
    found = pkgutil.walk_packages(livelineage.tracker.__path__, "livelineage.tracker.")
    modules = [importlib.import_module(module.name) for module in found]
    return {value for m in modules for value in vars(m).values() if isinstance(value, Kernel)}


def compile_for_gpu(kernel, types):
    from cuda.core import Program, ProgramOptions
    from cuda.pathfinder import find_nvidia_header_directory
    from cupy._core.core import _get_header_dir_path
    from cupyx.jit import _compile, _cuda_typerules, _cuda_types

    from livelineage.tracker.device.cuda import translate

    def ctype(kind):
        if isinstance(kind, tuple):
            return _cuda_types.CArray(*kind, True)
        return _cuda_typerules.get_ctype_from_scalar("numpy", kind(0))

    result = _compile.transpile(
        translate(kernel.body)._func,
        ['extern "C"', "__global__"],
        "numpy",
        [ctype(kind) for kind in (int, int, *types)],
        _cuda_types.void,
    )
    own = _get_header_dir_path()
    folders = [own, *(f"{own}/cupy/_cccl/{part}" for part in ("libcudacxx", "cub", "thrust"))]
    options = ProgramOptions(
        arch="sm_90",
        std="c++17",
        include_path=[*folders, find_nvidia_header_directory("cudart")],
        define_macro="CUPY_JIT_MODE",
        device_as_default_execution_space=True,
    )
    preamble = "".join(f"#include <cupy/{name}.cuh>\n" for name in ("complex", "carray", "atomics"))
    preamble += "#include <cupy/math_constants.h>\n"
    return Program(preamble + result.code, "c++", options).compile("cubin")


def test_every_kernel_compiles_for_the_gpu_as_the_tracker_calls_it(mock_gpu):
    cupy = pytest.importorskip("cupy")
    assert all(hasattr(cupy, name) for name in vars(mock_gpu.xp))
    warm_up(mock_gpu)
    assert set(mock_gpu.launches) == every_kernel()
    for kernel, signatures in mock_gpu.launches.items():
        for types in signatures:
            assert compile_for_gpu(kernel, types).code


@pytest.mark.parametrize("flat", [False, True])
def test_every_device_tracks_as_the_cpu_does(device, flat):
    movie, results = demo_movie(3, 6, flat=flat), []
    for each in (device, Cpu(threads=1)):
        tracker = Tracker(movie.voxel_size, device=each)
        final = [frame for image, _ in movie for frame in tracker.step(image).final]
        results.append(np.concatenate([frame.nuclei for frame in [*final, *tracker.finish()]]))
    ours, reference = results
    if device.description.startswith("GPU"):
        assert ours["parent_id"].tolist() == reference["parent_id"].tolist()
        np.testing.assert_allclose(ours["x"], reference["x"], atol=0.02)
    else:
        assert ours.tobytes() == reference.tobytes()


def test_the_host_waits_for_the_card_only_between_passes(mock_gpu, spots):
    calls, run, download = [], mock_gpu.run, mock_gpu.download
    mock_gpu.run = lambda *arguments: calls.append("run") or run(*arguments)
    mock_gpu.download = lambda array: calls.append("wait") or download(array)
    passes = {}

    @contextmanager
    def stage(name):
        calls.clear()
        yield
        passes[name] = sum(call == "run" for call, _ in groupby(calls))

    tracker = Tracker((1, 1, 1), device=mock_gpu, stage_timer=stage)
    centres = [(8, 12 + 14 * (i // 3), 12 + 14 * (i % 3)) for i in range(9)]
    for t in range(3):
        result = tracker.step(spots(centres, (16, 52, 52), t))
    assert len(result.nuclei) == 9
    assert result.estimates.fit_iterations < tracker.settings.mixture.max_iterations
    # The host merges the basins between the watershed and the measuring.
    wanted = {"filter": 1, "supervoxels": 2, "fit": 1, "candidates": 1, "link": 1}
    assert {name: count for name, count in passes.items() if count} == wanted


def test_the_mock_catches_mixed_arrays(mock_gpu):
    array = mock_gpu.upload(np.zeros(3))
    with pytest.raises(TypeError, match="host array"):
        array[np.arange(2)]
    with pytest.raises(TypeError, match="on the host"):
        np.concatenate([array, array])
    with pytest.raises(TypeError, match="host array"):
        mock_gpu.run(next(iter(every_kernel())), 1, np.zeros(3))


class Lanes(Cpu):
    """Interprets row kernels as two teams of three lanes, which meet only where they say so."""

    def run(self, kernel, count, *arguments):
        if not kernel.shares_rows:
            return super().run(kernel, count, *arguments)
        source, barriers = kernel.body.py_func, [Barrier(3), Barrier(3)]

        def thread(team, lane):
            indices = {"team": team, "teams": 2, "lane": lane, "lanes": 3}
            names = source.__globals__ | {name: lambda i=i: i for name, i in indices.items()}
            names["together"] = partial(barriers[team].wait, 120)
            FunctionType(source.__code__, names)(0, count, *arguments)

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(thread, [1, 0, 1, 0, 0, 1], [2, 0, 0, 2, 1, 1]))


def test_rows_can_be_shared_between_lanes(spots):
    image, outcomes = spots([(3, 9, 8), (2, 12, 22)], (5, 21, 31)), []
    for each in (Lanes(), Cpu()):
        filtered = band_pass(each, load(image, np.ones(3)), np.full(3, 4.0), None)
        outcomes.append((filtered.response, watershed(each, filtered.response, 0.2).voxels))
    np.testing.assert_allclose(outcomes[0][0], outcomes[1][0], atol=1e-4)
    assert outcomes[0][1].tolist() == outcomes[1][1].tolist()


@pytest.mark.parametrize("kind", [np.uint16, np.float64])
def test_a_frame_goes_to_the_device_in_tiles_with_the_same_result(
    mock_gpu, spots, monkeypatch, kind
):
    frame = load(spots([(9, 9, 8), (20, 12, 22)], (31, 40, 50)).astype(kind), np.ones(3))
    whole, sizes, upload = resampling.binned(Cpu(), frame, (13, 17, 21)), [], mock_gpu.upload
    mock_gpu.upload = lambda array: sizes.append(array.size) or upload(array)
    monkeypatch.setattr(resampling, "_TILE", 10_000)
    tiled = mock_gpu.download(resampling.binned(mock_gpu, frame, (13, 17, 21)))
    assert tiled.tobytes() == whole.tobytes()
    assert max(sizes) < frame.pixels.size / 4


@pytest.mark.parametrize(("room", "tiled"), [(20_000, True), (1000, False)])
def test_a_frame_too_large_for_the_card_gives_the_same_tracks(
    mock_gpu, spots, monkeypatch, room, tiled
):
    """Planes go through the card a few at a time, unless even those are too many."""
    centres = np.array([(8 + 13 * i, 12 + 15 * (i % 2), 25 - 3 * i) for i in range(5)])
    images = [spots(centres + t, (72, 40, 44), t) for t in range(3)]
    monkeypatch.setattr(resampling, "_TILE", 10_000)
    mock_gpu.room, mock_gpu.tile, sizes, run, results = room, 4000, [], mock_gpu.run, []

    def watched(kernel, count, *arguments):
        sizes.extend(getattr(each, "size", 0) for each in arguments)
        run(kernel, count, *arguments)

    mock_gpu.run = watched
    for device in (mock_gpu, Cpu()):
        tracker = Tracker((1, 1, 1), device=device, masks=True)
        for image in images:
            tracker.step(image, channels=[image])
        final = tracker.finish()
        results.append(
            [[f.nuclei.tobytes(), f.channels.tobytes(), f.labels.tobytes()] for f in final]
        )
    assert [len(frame.nuclei) for frame in final] == [5, 5, 5]
    assert results[0] == results[1]
    assert bool(sizes) == tiled
    assert max(sizes, default=0) <= room


def test_a_gpu_that_computes_wrongly_is_not_trusted(mock_gpu):
    check_against_cpu(mock_gpu)
    upload = mock_gpu.upload
    mock_gpu.upload = lambda a: upload(np.roll(a, 1, -1) if a.dtype == np.uint16 else a)
    with pytest.raises(DeviceError, match="disagree"):
        check_against_cpu(mock_gpu)


def test_auto_says_why_it_took_the_cpu():
    device = select_device("auto")
    if device.name == "cuda":
        pytest.skip("this machine has a GPU")
    assert "GPU" in device.description or "CuPy" in device.description
    with pytest.raises(DeviceError, match="cannot track on cuda"):
        select_device("cuda")
    with pytest.raises(DeviceError, match="unknown device"):
        select_device("tpu")
