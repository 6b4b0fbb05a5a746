"""Lens names, and BETD's `meta.txt`, which gives each pair's lenses and disparity."""

import re
from dataclasses import dataclass
from pathlib import Path

from rsbench.common.userfiles import read_text
from rsbench.errors import InputError, bullets, counted
from rsbench.loaders.dataset import Sample

_NUMBER = r"[0-9]{1,4}(?:\.[0-9]{1,4})?"
_LENS = re.compile(
    rf"(?:([a-z]{{1,30}}?) ?(?:({_NUMBER}) ?mm)? ?)?f/?({_NUMBER})(?:BS)?", re.IGNORECASE | re.ASCII
)


@dataclass(frozen=True)
class Lens:
    brand: str | None
    focal_length_mm: float | None
    f_number: float

    @classmethod
    def parse(cls, name: str) -> "Lens":
        if not (match := _LENS.fullmatch(name.strip())) or not float(match[2] or 1) * float(match[3]):
            raise InputError(f"{name!r} is not a lens name. Write it like Sony50mmf1.8BS, or like f/1.8.")
        brand, focal_length, f_number = match.groups()
        return cls(
            brand and brand.capitalize(), float(focal_length) if focal_length else None, float(f_number)
        )

    @property
    def name(self) -> str:
        if self.focal_length_mm is None:
            return f"{self.brand or ''}f/{self.f_number:g}"
        return f"{self.brand}{self.focal_length_mm:g}mmf{float(self.f_number)}BS"


def normalise_id(text: str) -> str:
    """A spreadsheet drops the zeros of 00075, but the file names keep them."""
    return text.lower().zfill(5) if re.fullmatch(r"[0-9]+|real_[0-9]+", text, re.IGNORECASE) else text


def describe_pair(sample_id: str) -> Sample:
    return Sample(sample_id, subset="real" if sample_id.startswith("real_") else "synthetic")


def read_meta(path: Path) -> list[Sample]:
    """Rows of `id, source lens, target lens, disparity`, as samples with those keys in `meta`."""
    samples: dict[str, Sample] = {}
    faults: list[str] = []
    lines = read_text(path).split("\n")
    # pandas writes its index first, under an empty heading.
    has_index = bool(re.fullmatch("(,[^,]+){4}", lines[0])) and not _LENS.fullmatch(lines[0].split(",")[2])
    for number, line in enumerate(lines, 1):
        fields = [field for field in re.split(r"[,;\s\"]+", line) if field]
        fields = fields[1:] if has_index else fields
        is_heading = not samples and not faults and not _looks_like_row(fields)
        if is_heading and re.search("(target|tgt).*(source|src)", line, re.IGNORECASE):
            faults.append(f"line {number}: the columns must be id, source lens, target lens, disparity.")
        if not fields or is_heading:
            continue
        try:
            sample = _parse_row(fields)
            if samples.setdefault(sample.id, sample) != sample:
                raise InputError(f"id {sample.id} is listed twice, with different values.")
        except InputError as error:
            faults.append(f"line {number}: {error}")
    if faults:
        raise InputError(bullets(f"{path}: correct these lines", faults))
    if not samples:
        raise InputError(
            f"{path} lists no pairs. Write id, source lens, target lens, disparity on each line."
        )
    return list(samples.values())


def _looks_like_row(fields: list[str]) -> bool:
    return any(map(_LENS.fullmatch, fields)) or (len(fields) == 4 and fields[0].isdecimal())


def _parse_row(fields: list[str]) -> Sample:
    if len(fields) != 4:
        raise InputError(
            f"has {counted(len(fields), 'field')}. Write id, source lens, target lens, disparity."
        )
    sample_id, source, target, disparity = fields
    sample_id = normalise_id(sample_id)
    if not re.fullmatch(r"[0-9]{1,6}(\.0*)?", disparity):
        raise InputError(f"the disparity {disparity!r} is not a whole number.")
    meta = {
        "source_lens": Lens.parse(source).name,
        "target_lens": Lens.parse(target).name,
        "disparity": int(float(disparity)),
    }
    return Sample(sample_id, subset=describe_pair(sample_id).subset, meta=meta)
