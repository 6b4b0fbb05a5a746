"""`synth bokeh`: pairs in BETD's layout, from cut-outs and backgrounds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rsbench.common.files import StrPath, absolute, digest_of, fingerprint
from rsbench.common.images.files import (
    bits_of_files,
    decode_with_alpha,
    image_headers,
    most_pixels,
    read_bytes,
    read_image,
    write_image,
)
from rsbench.common.images.folders import find_photographs
from rsbench.common.images.identity import picture_digests
from rsbench.common.images.tensors import to_pixels
from rsbench.common.outputs import write_atomic
from rsbench.common.userfiles import parse_size
from rsbench.errors import InputError
from rsbench.loaders.dataset import Role
from rsbench.loaders.finding.discovery import LISTING_NAME
from rsbench.loaders.finding.generated import ListedSample, Manifest
from rsbench.loaders.lenses import Lens
from rsbench.synth.bokeh.cutouts import Cutout, cover, place, read_cutout, sort_images
from rsbench.synth.bokeh.rendering import render_bokeh
from rsbench.synth.parameters import sample_rng
from rsbench.synth.writing.writer import Output, Plan, write_dataset

# The lenses of BETD's training set, and the disparities seen in its samples.
BETD_LENSES = ("Sony50mmf1.8BS", "Sony50mmf16.0BS", "Canon50mmf1.4BS", "Canon50mmf1.8BS")
_DISPARITIES = (30, 55)
_MAX_SIDE = 8192
_BYTES_PER_PIXEL = 100


@dataclass(frozen=True)
class _BokehTask:
    id: str
    seed: int
    cutout: Cutout
    background: Path
    lenses: Sequence[str]
    size: tuple[int, int]
    scene: str
    bits: tuple[int | None, int | None]
    """Of the cut-outs and of the backgrounds."""

    @property
    def files(self) -> dict[Role, str]:
        return {
            "input": f"{self.id}.src.jpg",
            "target": f"{self.id}.tgt.jpg",
            "alpha": f"{self.id}.alpha.png",
        }

    def pictures(self) -> list[str]:
        """The lenses leave the cut-out as it is, so only the background can give a test away."""
        return picture_digests([read_image(self.background, self.bits[1])])

    @property
    def key(self) -> str:
        paths = filter(None, (self.cutout.image, self.cutout.matte, self.background))
        return digest_of(list(map(fingerprint, paths)))

    def write(self, folder: Path) -> tuple[ListedSample, list[str]]:
        rng = sample_rng(self.seed, f"{folder.name}/{self.id}")
        source_lens, target_lens = map(str, rng.choice(self.lenses, 2, replace=False))
        disparity = int(rng.integers(*_DISPARITIES, endpoint=True))
        background = cover(original := read_image(self.background, self.bits[1]), self.size, rng)
        foreground, alpha = place(*read_cutout(self.cutout, self.bits[0]), self.size, rng)
        files = self.files
        for name, lens in ((files["input"], source_lens), (files["target"], target_lens)):
            write_image(
                folder / name, to_pixels(render_bokeh(background, foreground, alpha, lens, disparity))
            )
        write_image(folder / files["alpha"], alpha)
        parameters: dict[str, Any] = {
            "source_lens": source_lens,
            "target_lens": target_lens,
            "disparity": disparity,
            "cutout": self.cutout.image.name,
            "background": self.background.name,
        }
        listed = ListedSample(
            id=self.id, files=files, scene=self.scene, subset="synthetic", parameters=parameters
        )
        return listed, picture_digests([original])


def synthesize_bokeh(
    source: StrPath,
    output: Output,
    seed: int = 0,
    *,
    backgrounds: StrPath | None = None,
    count: int | None = None,
    size: str = "1920x1440",
    lenses: Sequence[str] = BETD_LENSES,
    bits: int | None = None,
) -> dict[str, int]:
    """Images with transparency or a matte are cut-outs; by default, the others are the backgrounds."""
    source, (height, width) = absolute(source), parse_size(size, 16, _MAX_SIDE)
    lenses = list(dict.fromkeys(Lens.parse(name).name for name in lenses))
    if len(lenses) < 2:
        raise InputError("A pair needs two lenses. Give `lens` at least twice.")
    cutouts, plain = sort_images(find_photographs(source))
    scenes = list(find_photographs(absolute(backgrounds)).values()) if backgrounds else plain
    if not cutouts:
        raise InputError(
            f"{source} holds no cut-outs. Add PNGs with transparency, or NAME.alpha.png beside NAME.png."
        )
    if not scenes:
        raise InputError(f"{source} holds no opaque images to use as backgrounds. Pass `backgrounds=DIR`.")
    count = count or max(len(cutouts), len(scenes))
    headers = [image_headers(paths) for paths in ([cutout.image for cutout in cutouts], scenes)]
    cutout_bits, scene_bits = (
        bits_of_files(found, lambda path: decode_with_alpha(read_bytes(path), path)[0], bits, name)
        for found, name in zip(headers, ("The cut-outs", "The backgrounds"), strict=True)
    )

    def tasks() -> Iterator[_BokehTask]:
        for number in range(count):
            # Each round through the backgrounds pairs them with other cut-outs.
            cutout = cutouts[(number + number // math.lcm(len(cutouts), len(scenes))) % len(cutouts)]
            scene = scenes[number % len(scenes)]
            yield _BokehTask(
                f"{number:05d}",
                seed,
                cutout,
                scene,
                lenses,
                (width, height),
                scene.stem,
                (cutout_bits, scene_bits),
            )

    plan = Plan(
        {
            "command": "bokeh",
            "source": source.name,
            "seed": seed,
            "size": [width, height],
            "lenses": lenses,
            "bits": cutout_bits or scene_bits,
        },
        tasks,
        [source, *([absolute(backgrounds)] if backgrounds else [])],
        count,
        _BYTES_PER_PIXEL * width * height + 30 * max(most_pixels(found.values()) for found in headers),
        _write_meta,
    )
    return write_dataset(replace(output, blank=Manifest(task="bokeh", protocol="bokeh")), plan)


def _write_meta(folder: Path, entries: Sequence[ListedSample]) -> None:
    lines = ("{}, {source_lens}, {target_lens}, {disparity}\n".format(e.id, **e.parameters) for e in entries)
    write_atomic(folder / LISTING_NAME, "".join(lines))
