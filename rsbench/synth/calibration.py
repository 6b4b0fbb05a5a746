"""`synth camera`: a camera file from RAW photographs."""

import json
from collections.abc import Sequence
from pathlib import Path

from rsbench.errors import InputError
from rsbench.outputs import write_atomic
from rsbench.synth.camera import Camera
from rsbench.synth.noise_fit import estimate_noise
from rsbench.synth.raw_files import check_same_camera, read_raws
from rsbench.userfiles import validate


def write_camera_file(path: Path, raws: Sequence[Path], flats: Sequence[Path], darks: Sequence[Path]) -> str:
    """Write the file, and return what to tell the user."""
    if path.suffix.lower() != ".toml":
        raise InputError(f"{path}: a camera file's name ends in .toml. Give --out such a name.")
    text, note = _calibrate(raws, flats, darks, path.stem)
    if path.exists() and path.read_bytes() != text.encode():
        raise InputError(f"{path} exists. Delete it, or give --out another name.")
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
