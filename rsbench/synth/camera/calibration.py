"""`synth camera`: a camera file from RAW photographs, with its noise measured from flat and dark frames."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rsbench.common.outputs import write_atomic
from rsbench.common.ownership import check_replaceable
from rsbench.common.userfiles import validate
from rsbench.errors import InputError
from rsbench.synth.camera.profile import Camera, load_camera
from rsbench.synth.camera.raw_files import Raw, Values, check_same_camera, read_raws

_BLOCK = 16
_BUNCHED_SHARE = 0.15
# By whether there were flat frames, and dark frames.
_NOISE_NOTES = {
    (True, True): "Noise measured from flat and dark frames.",
    (True, False): "Noise measured from flat frames; dark frames would pin read_std down better.",
    (False, True): "read_std is measured, but shot_gain is RSBlur's: pass --flat to measure it.",
    (False, False): (
        "The noise figures are RSBlur's, not this camera's: pass --flat and --dark to measure them."
    ),
}


def write_camera_file(path: Path, raws: Sequence[Path], flats: Sequence[Path], darks: Sequence[Path]) -> str:
    """Write the file, and return what to tell the user."""
    if path.suffix.lower() != ".toml":
        raise InputError(f"{path}: a camera file's name ends in .toml. Give `out` such a name.")
    text, note = _calibrate(raws, flats, darks, path.stem)
    check_replaceable(path, "this very camera file", lambda _: path.read_bytes() == text.encode())
    write_atomic(path, text)
    return f"{note}\nWrote {path}. Use it as --variant {path}, or name it in a variant file's `camera`."


def _calibrate(
    raws: Sequence[Path], flats: Sequence[Path], darks: Sequence[Path], name: str
) -> tuple[str, str]:
    """A camera file's text, and a sentence on where its noise figures come from."""
    first, settings = None, []
    for raw in read_raws(raws):
        first = first or raw
        check_same_camera(raw, first)
        settings.append({"name": raw.path.stem, "red_gain": raw.gains[0], "blue_gain": raw.gains[1]})
    if first is None:
        raise InputError("No RAW file was given. Name at least one photograph from the camera.")
    shot_gain, read_std, note = estimate_noise(flats, darks, first)
    content = {
        "name": name,
        "shot_gain": float(f"{shot_gain:.5g}"),
        "read_std": float(f"{read_std:.5g}"),
        "bayer_patterns": [first.pattern],
        "black_level": float(first.black.mean()),
        "white_level": first.white,
        "srgb_to_camera": first.srgb_to_camera.round(6).tolist(),
    }
    validate(Camera, content | {"settings": settings}, first.path)
    # JSON's strings, numbers and arrays are valid TOML.
    tables = [
        "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in table.items())
        for table in (content, *settings)
    ]
    return f"# {note}\n" + "\n[[settings]]\n".join(tables), note


def estimate_noise(flats: Sequence[Path], darks: Sequence[Path], camera: Raw) -> tuple[float, float, str]:
    """Fit variance = shot_gain * mean + read_std^2."""
    fallback = load_camera("rsblur", Path())
    shot_gain, read_std = fallback.shot_gain, fallback.read_std
    if darks:
        means, variances = _block_statistics(darks, camera)
        if abs(means.mean()) > 0.02:
            raise InputError(f"{darks[0]}: the dark frames are not dark. Take them with the lens capped.")
        read_std = float(np.sqrt(variances.mean()))
    if flats:
        means, variances = _block_statistics(flats, camera)
        if not darks and means.max() < 5 * np.quantile(means, 0.05):
            raise InputError(
                f"{flats[0]}: one exposure cannot separate the two noises. Add `dark`, or dimmer flats."
            )
        floor, weights = read_std**2, 1 / np.maximum(np.abs(means), 1e-3)
        # A variance is measured to a share of itself, so weigh by the previous fit's.
        for _ in range(3):
            if darks:
                shot_gain = float(
                    np.sum(weights**2 * means * (variances - floor)) / np.sum((weights * means) ** 2)
                )
            else:
                shot_gain, floor = np.polyfit(means, variances, 1, w=weights).tolist()
            weights = 1 / np.maximum(shot_gain * means + max(floor, 0), 1e-12)
        read_std = max(floor, 0) ** 0.5
        if shot_gain <= 0:
            raise InputError(
                f"{flats[0]}: the noise does not grow with light. Photograph an evenly lit white card."
            )
    return shot_gain, read_std, _NOISE_NOTES[bool(flats), bool(darks)]


def _block_statistics(paths: Sequence[Path], camera: Raw) -> tuple[Values, Values]:
    """The mean and the noise's variance in each unclipped block of each colour."""
    statistics, ceiling = [], np.ones(4)
    floor = ((0.5 - camera.black) / (camera.white - camera.black))[:, None, None]
    for pair in _comparable_pairs(paths, camera):
        first, second = map(_blocks, pair)
        # Many sensors clip under their stated white. Only clipping bunches a bright block's values at its
        # top.
        top = first.max(-1)
        is_clipped = (top > 0.4) & ((first >= top[..., None] - 1e-3).mean(-1) > _BUNCHED_SHARE)
        ceiling = np.minimum(ceiling, np.where(is_clipped, top, 1).min((1, 2)))
        tops = np.where(np.minimum(first, second).min(-1) > floor, np.maximum(top, second.max(-1)), np.inf)
        statistics.append(
            np.stack([tops, (first + second).mean(-1) / 2, (first - second).var(-1, ddof=1) / 2]).reshape(
                3, 4, -1
            )
        )
    if not statistics:
        raise InputError(f"{paths[0]} holds no RAW files. Check the path.")
    tops, means, variances = np.concatenate(statistics, -1).astype(float)
    if (usable := tops < 0.95 * ceiling[:, None]).sum() < 16:
        raise InputError(
            f"{paths[0]}: these frames are clipped at black or white. Use others, or leave them out."
        )
    return means[usable], variances[usable]


def _comparable_pairs(paths: Sequence[Path], camera: Raw) -> Iterator[tuple[Values, Values]]:
    """Two equal exposures in a row, whose difference cancels the sensor's fixed pattern.

    A lone exposure is compared with itself one cell along, which leaves that pattern in.
    """
    waiting = None
    for raw in read_raws(paths):
        check_same_camera(raw, camera)
        values = raw.scaled()
        if waiting is not None and np.isclose(values.mean(), waiting.mean(), rtol=0.02, atol=1e-4):
            yield waiting, values
            waiting = None
            continue
        if waiting is not None:
            yield waiting[..., 1:], waiting[..., :-1]
        waiting = values
    if waiting is not None:
        yield waiting[..., 1:], waiting[..., :-1]


def _blocks(values: Values) -> Values:
    rows, columns = (side // _BLOCK for side in values.shape[1:])
    blocks = values[:, : rows * _BLOCK, : columns * _BLOCK].reshape(4, rows, _BLOCK, columns, _BLOCK)
    return blocks.swapaxes(2, 3).reshape(4, rows, columns, _BLOCK**2)
