"""Simple pictures of flat worlds, which need neither a display nor a graphics library."""

import numpy as np
from numpy.typing import ArrayLike

Colour = tuple[int, int, int]
BLUE, ORANGE, GREY, BLACK = (0, 114, 178), (230, 159, 0), (200, 200, 200), (40, 40, 40)


class Canvas:
    """A white `image` that is centred on the origin, with y upwards.

    Lengths are in the world's units, and the picture reaches `half_width` to either side.
    """

    def __init__(self, half_width: float, width: int = 320, height: int = 320) -> None:
        self.pixel = 2 * half_width / width
        x, y = (self.pixel * (np.arange(size) - (size - 1) / 2) for size in (width, height))
        self._points = np.stack(np.meshgrid(x, -y), axis=-1)
        self.image = np.full((height, width, 3), 255, np.uint8)

    def disc(self, centre: ArrayLike, radius: float, colour: Colour) -> None:
        self.image[np.linalg.norm(self._points - np.asarray(centre), axis=-1) <= radius] = colour

    def box(self, centre: ArrayLike, half_sides: ArrayLike, colour: Colour) -> None:
        offsets = np.abs(self._points - np.asarray(centre))
        self.image[(offsets <= np.asarray(half_sides)).all(axis=-1)] = colour

    def rod(self, start: ArrayLike, end: ArrayLike, radius: float, colour: Colour) -> None:
        """A thick line with round ends."""
        offsets, span = self._points - np.asarray(start), np.subtract(end, start)
        along = np.clip(offsets @ span / (span @ span or 1), 0, 1)
        self.image[np.linalg.norm(offsets - along[..., None] * span, axis=-1) <= radius] = colour
