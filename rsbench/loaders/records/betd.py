import re

from rsbench.loaders.dataset import BOKEH_PAIRS, Config, Dataset, MetaColumn, Reporting, Sample
from rsbench.loaders.lenses import Lens, describe_pair, read_meta

_FIRST_HOLDOUT_ID = 19500
_ID = re.compile(r"(?:^|/)(?:real_([0-9]{1,5})|([0-9]{5}))(?![0-9a-z])[^/]*$", re.IGNORECASE)
_NO_TARGETS = (
    "No public release of BETD's validation and test targets is known. "
    "Score `split='holdout'` instead: the last 500 training pairs, which training leaves out."
)


def _find_id(path: str) -> str | None:
    match = _ID.search(path)
    return match and (match[2] or f"real_{match[1]}")


def _lens_column(side: str, field: str, dtype: str, description: str) -> MetaColumn:
    def read(sample: Sample) -> object:
        name = sample.meta.get(f"{side}_lens")
        return name and getattr(Lens.parse(name), field)

    return MetaColumn(f"{side}_{field}", dtype, f"The {side} lens's {description}.", read)


BETD = Dataset(
    name="betd",
    title="BETD",
    task="bokeh",
    # The test split as released to entrants; the paper says 200.
    splits={"train": 19500, "holdout": 500, "validation": 500, "test": 180},
    short_side=(1000, 1440),
    protocol="bokeh",
    metrics=("psnr", "ssim", "lpips"),
    subsets=("real", "synthetic"),
    citation="""@inproceedings{seizinger2023ebokehnet,
  title     = {Efficient Multi-Lens Bokeh Effect Rendering and Transformation},
  author    = {Seizinger, Tim and Conde, Marcos V. and Kolmet, Manuel and Bishop, Tom E.
               and Timofte, Radu},
  booktitle = {IEEE/CVF Conference on Computer Vision and Pattern Recognition (CVPR) Workshops},
  pages     = {1633--1642},
  year      = {2023}
}""",
    homepage="https://codalab.lisn.upsaclay.fr/competitions/10229",
    availability=(
        "The download links there were reported dead in August 2025, and no mirror is known: ask at "
        "https://github.com/Glass-Imaging/NTIRE23BokehTransformation. For bokeh pairs that can be "
        "downloaded, use the realbokeh dataset."
    ),
    folders=("BETD",),
    layout={"input": r"[^/]+\.src", "target": r"[^/]+\.tgt", "alpha": r"[^/]+\.alpha|alpha/[^/]+"},
    find_id=_find_id,
    describe=describe_pair,
    read_listing=read_meta,
    implied_split=lambda sample_id: "test" if sample_id.startswith("real_") else None,
    official_ids=lambda: {"holdout": {str(number) for number in range(_FIRST_HOLDOUT_ID, 20000)}},
    names_lenses=True,
    reporting=Reporting(
        (
            *(("all", metric) for metric in ("psnr", "ssim", "lpips")),
            ("real", "ssim"),
            ("real", "lpips"),
            ("foreground", "psnr"),
            ("background", "ssim"),
        ),
        whole="Synthetic + real",
    ),
    unreleased_targets={"validation": _NO_TARGETS, "test": _NO_TARGETS},
    configs=(
        Config(
            "pairs",
            "One scene through two lenses. `target` and `alpha` are null where not released.",
            {**BOKEH_PAIRS.images, "alpha": "alpha"},
            ("target", "alpha"),
        ),
    ),
    columns=(
        *(
            column
            for side in ("source", "target")
            for column in (
                MetaColumn(f"{side}_lens", "string", f"The {side} lens's name."),
                _lens_column(side, "brand", "string", "brand"),
                _lens_column(side, "focal_length_mm", "float64", "focal length"),
                _lens_column(side, "f_number", "float64", "f-number"),
            )
        ),
        MetaColumn("disparity", "int32", "Larger means a more blurred background."),
        MetaColumn(
            "real", "bool", "A real capture, not a rendering.", lambda sample: sample.subset == "real"
        ),
    ),
)
