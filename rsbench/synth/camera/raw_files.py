"""What a RAW file says about its camera, and its sensor values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rawpy
from numpy.typing import NDArray

from rsbench.common.files import natural_key, walk_files
from rsbench.errors import InputError

Values = NDArray[np.floating]
_MAX_RAW_BYTES = 1_000_000_000
_SRGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)


@dataclass(frozen=True)
class Raw:
    path: Path
    srgb_to_camera: Values
    gains: tuple[float, float]
    pattern: str
    black: Values
    white: float
    sites: NDArray[np.uint16]
    """(4, height / 2, width / 2), in the pattern's order."""

    def scaled(self) -> Values:
        """With black at 0 and white at 1."""
        black = self.black[:, None, None].astype(np.float32)
        return (self.sites - black) / (np.float32(self.white) - black)


def check_same_camera(raw: Raw, first: Raw) -> None:
    if (raw.pattern, raw.sites.shape) != (first.pattern, first.sites.shape):
        raise InputError(f"{raw.path} and {first.path} come from different sensors. Use one camera's files.")


def read_raws(paths: Sequence[Path]) -> Iterator[Raw]:
    for path in paths:
        names = sorted(walk_files(path), key=natural_key) if path.is_dir() else [""]
        # Cameras save a JPEG beside each RAW file, and editors a sidecar.
        yield from (
            _read(path / name) for name in names if not name.lower().endswith((".jpg", ".jpeg", ".xmp"))
        )


def _read(path: Path) -> Raw:
    if not path.is_file() or path.stat().st_size > _MAX_RAW_BYTES:
        raise InputError(f"{path} is not a file of under 1 GB. Name a RAW photograph.")
    try:
        with rawpy.imread(str(path)) as raw:
            if (
                raw.raw_type != rawpy.RawType.Flat
                or raw.num_colors != 3
                or np.asarray(raw.raw_pattern).shape != (2, 2)
            ):
                raise InputError(
                    f"{path} has no RGB Bayer mosaic, which the pipeline models. Use another camera."
                )
            colours, visible = raw.raw_colors_visible[:2, :2].ravel(), raw.raw_image_visible
            rows, columns = (side // 2 for side in visible.shape)
            # A DNG's own matrix is camera to sRGB. LibRaw's table, by the camera's name, is XYZ to camera.
            own = np.linalg.pinv(raw.color_matrix[:, :3].astype(float))
            listed = raw.rgb_xyz_matrix[:3] @ _SRGB_TO_XYZ
            matrix = own if own.any() and (path.suffix.lower() == ".dng" or not listed.any()) else listed
            balance = (
                raw.camera_whitebalance if all(raw.camera_whitebalance[:3]) else raw.daylight_whitebalance
            )
            if not matrix.sum(1).all() or not all(balance[:3]):
                raise InputError(f"{path} has no colour matrix or white balance. Convert it to DNG first.")
            return Raw(
                path,
                srgb_to_camera=matrix / matrix.sum(1, keepdims=True),
                gains=(round(balance[0] / balance[1], 5), round(balance[2] / balance[1], 5)),
                pattern="".join(chr(raw.color_desc[colour]) for colour in colours),
                black=np.array(raw.black_level_per_channel, float)[colours],
                white=float(raw.white_level),
                sites=np.stack([visible[y::2, x::2][:rows, :columns] for y in range(2) for x in range(2)]),
            )
    except rawpy.LibRawError as error:
        cause = " ".join(part.decode() if isinstance(part, bytes) else str(part) for part in error.args)
        raise InputError(
            f"{path} is not a RAW file that LibRaw reads ({cause}). Check the file, or convert it to DNG."
        ) from None
