import numpy as np
import pytest
import tifffile

from livelineage import Settings, load_config
from livelineage.errors import ConfigError


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "settings.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "settings.toml")

    return write_and_load


def test_an_empty_file_gives_the_defaults(load):
    assert (load("").settings, load("").mask) == (Settings(), None)


def test_a_file_saved_on_windows(load):
    text = "# µm\r\n[detection]\r\nradius_um = 4\r\n[crop]\r\nx = [10, 80.5]\r\n"
    expected = Settings(detection={"radius_um": 4.0}, crop={"x": (10.0, 80.5)})
    assert load(text, "utf-8-sig").settings == expected
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        load(text, "utf-16")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[detection]\nradius = 4", "did you mean detection.radius_um"),
        ("lag = 3", "did you mean window.lag"),
        ("[Window]\nlag = 3", "did you mean window"),
        ("[window]\nlag = -1", "window.lag: .* greater than or equal to 0"),
        ("[detection]\ntau = true", "detection.tau: .* number"),
        ("[detection]\ntau = nan", "detection.tau: .* finite"),
        ("[detection]\ntau = 1,5", "line 2"),
        ("[crop]\nx = [9, 1]", "crop: x must run from low to high"),
        ("[mask]\nfile = 'absent.tif'", "absent.tif: No such file"),
        pytest.param("#" * 2**21, "too large", id="huge"),
    ],
)
def test_mistakes_are_named(load, text, cause):
    with pytest.raises(ConfigError, match=f"settings.toml: .*{cause}"):
        load(text)


def test_masks_lie_beside_the_file_and_may_be_painted_in_colour(tmp_path, load):
    painted = np.zeros((5, 6, 4), np.uint8)
    painted[..., 3] = 255
    tifffile.imwrite(tmp_path / "mask.tif", painted, photometric="rgb")
    with pytest.raises(ConfigError, match="0 everywhere"):
        load("mask.file = 'mask.tif'")
    painted[1:3, :, 1] = 200
    tifffile.imwrite(tmp_path / "mask.tif", painted, photometric="rgb")
    np.testing.assert_array_equal(load("mask.file = 'mask.tif'").mask, painted[..., 1] > 0)
