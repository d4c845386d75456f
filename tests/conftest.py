from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def shared_data(root):
    folder = root.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real movies are not beside this checkout")
    return folder


@pytest.fixture
def write_bdv():
    """Writes BigDataViewer's pair from one TCZYX array for each tile. Time points start at 5."""

    def write(file, tiles):
        import h5py
        import numpy as np

        count, channels = tiles[0].shape[:2]
        setups = views = ""
        with h5py.File(file.with_suffix(".h5"), "w") as data:
            for setup, (channel, tile) in enumerate(np.ndindex(channels, len(tiles))):
                data.create_group(f"s{setup:02}")
                setups += (
                    f"<ViewSetup><id>{setup}</id><voxelSize><unit>µm</unit><size>0.25 0.5 2.0"
                    f"</size></voxelSize><attributes><channel>{channel}</channel><tile>{tile}"
                    "</tile></attributes></ViewSetup>"
                )
                for t, images in enumerate(tiles[tile], 5):
                    data[f"t{t:05}/s{setup:02}/0/cells"] = images[channel].view(np.int16)
                    views += (
                        f'<ViewRegistration timepoint="{t}" setup="{setup}"><ViewTransform>'
                        f"<affine>1 0 0 {t} 0 1 0 0 0 0 1 0</affine></ViewTransform><ViewTransform>"
                        "<affine>3 0 0 0 0 2 0 0 0 0 8 0</affine></ViewTransform>"
                        "</ViewRegistration>"
                    )
        file.write_text(
            '<SpimData><BasePath type="relative">.</BasePath><SequenceDescription>'
            f'<ImageLoader format="bdv.hdf5"><hdf5 type="relative">{file.stem}.h5</hdf5>'
            f'</ImageLoader><ViewSetups>{setups}</ViewSetups><Timepoints type="range"><first>5'
            f"</first><last>{4 + count}</last></Timepoints></SequenceDescription>"
            f"<ViewRegistrations>{views}</ViewRegistrations></SpimData>",
            "utf-8",
        )

    return write
