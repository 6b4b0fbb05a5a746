from collections import defaultdict
from functools import cache

from rsbench.loaders.dataset import Dataset, Sample
from rsbench.loaders.records._shared import id_finder, listed_shots

CITATION = """@inproceedings{rim2022rsblur,
  title     = {Realistic Blur Synthesis for Learning Image Deblurring},
  author    = {Rim, Jaesung and Kim, Geonung and Kim, Jungeon and Lee, Junyong and Lee, Seungyong
               and Cho, Sunghyun},
  booktitle = {European Conference on Computer Vision (ECCV)},
  year      = {2022}
}"""
HOMEPAGE = "https://github.com/rimchang/RSBlur"


@cache
def _official_samples() -> dict[str, list[Sample]]:
    splits = defaultdict(list)
    for table, day, shot in listed_shots("rsblur"):
        split, _, subset = table.partition("/")
        # Scenes are not published. Blocks of 20 shots never span two splits, and give the paper's
        # 174 test scenes exactly.
        scene = f"{day}_{(shot - 2) // 20:03d}"
        splits[split].append(Sample(f"{day}_{shot:06d}", scene, subset or None, {"day": day}))
    return {split: sorted(samples, key=lambda sample: sample.id) for split, samples in splits.items()}


RSBLUR = Dataset(
    name="rsblur",
    title="RSBlur",
    splits={"train": 8878, "validation": 1120, "test": 3360, "additional": 8821},
    protocol="rsblur",
    subsets=("saturated", "unsaturated"),
    licence="CC-BY-4.0",
    citation=CITATION,
    homepage=HOMEPAGE,
    folders=("RSBlur", "RSBlur_additional"),
    layout={
        "input": "real_blur/real_blur",
        "target": "gt/gt_sharp",
        "base_blur": "avg65_img/avg_blur",
        "mask": "avg65_mask_100/avg_blur",
    },
    find_id=id_finder(r"(00\d\d)[-_./ ](\d{6})", "{}_{}".format),
    official_samples=_official_samples,
)
