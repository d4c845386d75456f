"""From emitted light to the camera's grey levels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from livelineage.acquisition.simulation.debris import enlarge


@dataclass(frozen=True)
class Optics:
    """A microscope and its camera. Lengths are in micrometres; one plane makes it 2D."""

    shape: tuple[int, int, int]
    voxel_size: tuple[float, float, float]
    blur: tuple[float, float, float] = (1.0, 0.4, 0.4)
    """Standard deviations of the point-spread function."""
    scatter: float = 0.0
    """Share of the light that is blurred 2.5 times as much in the deepest plane."""
    haze: float = 0.2
    haze_width: float = 8.0
    attenuation: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Logarithm of the loss of signal from one side of the image to the other."""
    photons: float = 100.0
    """Photons per voxel in a typical nucleus."""
    stray: float = 2.0
    """Photons per voxel of background."""
    read_noise: float = 1.5
    """In photons."""
    smoothing: float = 0.0
    """Width in pixels of a denoising filter applied to the image."""
    gain: float = 2.0
    offset: float = 100.0
    """A negative offset clips the background to zero."""
    saturation: int = 65535

    def record(self, light: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.uint16]:
        """Blur and attenuate a volume of light, and add the camera's noise."""
        sigma = np.divide(self.blur, self.voxel_size)
        image = ndimage.gaussian_filter(light, sigma, truncate=3)
        z, y, x = np.ix_(*(np.linspace(0, 1, n, dtype=np.float32) for n in self.shape))
        if self.scatter:
            wide = ndimage.gaussian_filter(image, 2.3 * sigma, truncate=2.5)
            image += (wide - image) * (self.scatter * z)
        width = np.divide(self.haze_width, self.voxel_size)
        stride = np.maximum(width // 5, 1).astype(int)
        sparse = image[:: stride[0], :: stride[1], :: stride[2]]
        image += self.haze * enlarge(ndimage.gaussian_filter(sparse, width / stride), self.shape)
        image *= self.photons * np.exp(-z * self.attenuation[0])
        image += self.stray
        image *= np.exp(-y * self.attenuation[1] - x * self.attenuation[2])
        # Shot noise is taken as normal, with the read noise added in the same draw.
        image += np.sqrt(image + self.read_noise**2) * rng.standard_normal(self.shape, np.float32)
        if self.smoothing:
            image = ndimage.gaussian_filter(image, (0, self.smoothing, self.smoothing))
        levels = np.clip(np.rint(self.gain * image + self.offset), 0, self.saturation)
        return np.asarray(levels, np.uint16)
