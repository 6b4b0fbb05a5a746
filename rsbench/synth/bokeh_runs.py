"""`synth bokeh`: pairs in BETD's layout, from cut-outs and backgrounds."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rsbench.errors import InputError
from rsbench.files import StrPath, absolute, digest_of, file_version, write_atomic
from rsbench.images import (
    Pixels,
    decode_mask,
    decode_with_alpha,
    largest_image,
    may_be_transparent,
    quantize,
    read_bytes,
    read_image,
    to_float,
    write_image,
)
from rsbench.loaders.dataset import Role
from rsbench.loaders.discovery import LISTING_NAME
from rsbench.loaders.generated import Entry, Manifest
from rsbench.loaders.lenses import Lens
from rsbench.pixels import to_pixels
from rsbench.synth.bokeh import render_bokeh
from rsbench.synth.folder_sources import find_photographs
from rsbench.synth.parameters import sample_rng
from rsbench.synth.writer import Output, write_dataset

# The lenses of BETD's training set, and the disparities seen in its samples.
BETD_LENSES = ("Sony50mmf1.8BS", "Sony50mmf16.0BS", "Canon50mmf1.4BS", "Canon50mmf1.8BS")
_DISPARITIES = (30, 55)
_MAX_SIDE = 8192
_BYTES_PER_PIXEL = 200


@dataclass(frozen=True)
class _Cutout:
    image: Path
    matte: Path | None = None


@dataclass(frozen=True)
class _BokehJob:
    id: str
    seed: int
    cutout: _Cutout
    background: Path
    lenses: Sequence[str]
    size: tuple[int, int]

    @property
    def key(self) -> str:
        paths = filter(None, (self.cutout.image, self.cutout.matte, self.background))
        return digest_of([(path.name, file_version(path)) for path in paths])

    def write(self, folder: Path) -> Entry:
        rng = sample_rng(self.seed, f"{folder.name}/{self.id}")
        source_lens, target_lens = map(str, rng.choice(self.lenses, 2, replace=False))
        disparity = int(rng.integers(*_DISPARITIES, endpoint=True))
        background = _cover(read_image(self.background), self.size, rng)
        foreground, alpha = _place(*_read_cutout(self.cutout), self.size, rng)
        files: dict[Role, str] = {"input": ".src.jpg", "target": ".tgt.jpg", "alpha": ".alpha.png"}
        files = {role: self.id + ending for role, ending in files.items()}
        for name, lens in ((files["input"], source_lens), (files["target"], target_lens)):
            write_image(
                folder / name, to_pixels(render_bokeh(background, foreground, alpha, lens, disparity))
            )
        write_image(folder / files["alpha"], alpha)
        parameters: dict[str, Any] = {
            "source_lens": source_lens,
            "target_lens": target_lens,
            "disparity": disparity,
        }
        names = {"cutout": self.cutout.image.name, "background": self.background.name}
        return Entry(
            id=self.id,
            files=files,
            scene=self.background.stem,
            subset="synthetic",
            parameters=parameters | names,
        )


def synthesize_bokeh(
    source: StrPath,
    output: Output,
    seed: int = 0,
    *,
    backgrounds: StrPath | None = None,
    count: int | None = None,
    size: str = "1920x1440",
    lenses: Sequence[str] = BETD_LENSES,
) -> int:
    """Images with transparency or a matte are cut-outs; by default, the others are the backgrounds."""
    source, (width, height) = absolute(source), _parse_size(size)
    lenses = list(dict.fromkeys(Lens.parse(name).name for name in lenses))
    if len(lenses) < 2:
        raise InputError("A pair needs two lenses. Give --lens at least twice.")
    cutouts, plain = _sort_images(find_photographs(source))
    scenes = list(find_photographs(absolute(backgrounds)).values()) if backgrounds else plain
    if not cutouts:
        raise InputError(
            f"{source} holds no cut-outs. Add PNGs with transparency, or NAME.alpha.png beside NAME.png."
        )
    if not scenes:
        raise InputError(f"{source} holds no opaque images to use as backgrounds. Pass --backgrounds DIR.")
    count = count or max(len(cutouts), len(scenes))
    jobs = (
        # Each round through the backgrounds pairs them with other cut-outs.
        _BokehJob(
            f"{n:05d}",
            seed,
            cutouts[(n + n // math.lcm(len(cutouts), len(scenes))) % len(cutouts)],
            scenes[n % len(scenes)],
            lenses,
            (width, height),
        )
        for n in range(count)
    )
    return write_dataset(
        output,
        Manifest(task="bokeh", protocol="bokeh"),
        {"command": "bokeh", "source": source.name, "seed": seed, "size": [width, height], "lenses": lenses},
        jobs,
        source=source,
        total=count,
        bytes_per_worker=_BYTES_PER_PIXEL * width * height + 30 * largest_image(scenes),
        finish=_write_meta,
    )


def _parse_size(size: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9}) *[x,] *([0-9]{1,9})", size.strip().lower())
    if not match or not all(16 <= int(side) <= _MAX_SIDE for side in match.groups()):
        raise InputError(
            f"--size {size} is not WIDTHxHEIGHT with sides from 16 to {_MAX_SIDE}, such as 1920x1440."
        )
    return int(match[1]), int(match[2])


def _sort_images(images: dict[str, Path]) -> tuple[list[_Cutout], list[Path]]:
    by_name = {name.lower(): path for name, path in images.items()}
    cutouts, plain = [], []
    for name, path in by_name.items():
        matte_names = (f"{name}.alpha", f"{name}_alpha", re.sub("foreground$", "alpha", name))
        if matte := next(
            (by_name[other] for other in matte_names if other != name and other in by_name), None
        ):
            cutouts.append(_Cutout(path, matte))
        elif may_be_transparent(path) and decode_with_alpha(read_bytes(path), path)[1] is not None:
            cutouts.append(_Cutout(path))
        else:
            plain.append(path)
    mattes = {cutout.matte for cutout in cutouts}
    return [cutout for cutout in cutouts if cutout.image not in mattes], [
        path for path in plain if path not in mattes
    ]


def _read_cutout(cutout: _Cutout) -> tuple[Pixels, Pixels]:
    colour, own_alpha = decode_with_alpha(read_bytes(cutout.image), cutout.image)
    alpha = decode_mask(read_bytes(cutout.matte), cutout.matte) if cutout.matte else to_float(own_alpha)  # type: ignore[arg-type]
    if alpha.shape != colour.shape[:2] or not alpha.any():
        raise InputError(
            f"{cutout.matte or cutout.image}: the matte is empty, or not its image's size. Replace it."
        )
    left, top, width, height = cv2.boundingRect((alpha > 0).view(np.uint8))
    box = np.s_[top : top + height, left : left + width]
    return to_float(colour[box]), alpha[box]


def _cover(image: Pixels, size: tuple[int, int], rng: np.random.Generator) -> Pixels:
    """A random crop of the picture's shape, resized to fill it."""
    height, width = image.shape[:2]
    scale = min(width / size[0], height / size[1]) * rng.uniform(0.7, 1)
    crop_width, crop_height = (max(1, int(side * scale)) for side in size)
    left, top = rng.integers(width - crop_width + 1), rng.integers(height - crop_height + 1)
    return _resize(image[top : top + crop_height, left : left + crop_width], size)


def _place(
    colour: Pixels, alpha: Pixels, size: tuple[int, int], rng: np.random.Generator
) -> tuple[Pixels, Pixels]:
    """Stand the cut-out on the bottom edge, as in a portrait."""
    scale = min(size[0] / alpha.shape[1], size[1] / alpha.shape[0]) * rng.uniform(0.55, 0.9)
    height, width = (max(1, int(side * scale)) for side in alpha.shape)
    # Weighted by alpha, so that whatever colour hides behind transparent pixels cannot bleed in.
    weighted, alpha = _resize(colour * alpha[..., None], (width, height)), _resize(alpha, (width, height))
    left = int(rng.integers(size[0] - width + 1))
    around = (size[1] - height, 0, left, size[0] - width - left, cv2.BORDER_CONSTANT)
    colour = quantize(weighted / np.maximum(alpha, 1e-6)[..., None])
    return cv2.copyMakeBorder(colour, *around), cv2.copyMakeBorder(quantize(alpha), *around)


def _resize(image: Pixels, size: tuple[int, int]) -> Pixels:
    return cv2.resize(
        image, size, interpolation=cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_CUBIC
    )


def _write_meta(folder: Path, entries: Sequence[Entry]) -> None:
    lines = ("{}, {source_lens}, {target_lens}, {disparity}\n".format(e.id, **e.parameters) for e in entries)
    write_atomic(folder / LISTING_NAME, "".join(lines))
