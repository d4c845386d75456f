import subprocess
import sys

KERNEL = """
from livelineage.classifiers.compilation import jit
from package.part.helper import FACTOR

@jit()
def scaled(x):
    return FACTOR * x
"""


def python(script, folder):
    line = [sys.executable, "-B", "-c", script]
    return subprocess.run(line, cwd=folder, check=True, capture_output=True, text=True).stdout


def test_machine_code_is_kept_until_any_file_of_its_package_changes(tmp_path):
    (folder := tmp_path / "package/part").mkdir(parents=True)
    (folder / "__init__.py").touch()
    (folder / "kernel.py").write_text(KERNEL)
    script = "from package.part.kernel import scaled as f; print(f(5), len(f.stats.cache_hits))"
    for factor, printed in (2, "10 0"), (2, "10 1"), (3, "15 0"):
        (folder / "helper.py").write_text(f"FACTOR = {factor}")
        assert python(script, tmp_path).strip() == printed


def test_cached_kernels_load_without_the_compilers_libraries(tmp_path):
    script = (
        "import sys, numpy as np; from livelineage import Tracker\n"
        "y, x = np.indices((96, 96)) % 24 - 12; tracker = Tracker(device='cpu')\n"
        "light = 5 + 200 * np.exp(-(((y**2 + x**2) / 16) ** 2)); rng = np.random.default_rng(0)\n"
        "counts = {len(tracker.step(rng.poisson(light)).nuclei) for _ in range(8)}\n"
        "print(counts, 'scipy.linalg' in sys.modules)"
    )
    python(script, tmp_path)
    assert python(script, tmp_path).strip() == "{16} False"
