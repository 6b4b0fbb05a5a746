"""Made-up result files."""

import numpy as np

from rsbench.loaders import get_dataset
from rsbench.scoring.metrics import METRICS
from rsbench.scoring.protocols import PROTOCOLS
from rsbench.scoring.result import FORMAT, ImageScores, Result
from rsbench.scoring.summaries import digest_of_targets, summarize

NASTY_NAMES = ["<script>alert(1)</script>", "a|b", "50%_\\x", "=1+1", "$x^{2$ & [y]~#`*"]


def made_up_result(level=33.0, seed=0, dataset="rsblur", samples=None, **changes):
    record, rng = get_dataset(dataset), np.random.default_rng(seed)
    samples = samples or record.official_samples()["test"]
    images = [
        ImageScores(
            id=s.id,
            scene=s.scene,
            subset=s.subset,
            psnr=psnr,
            ssim=psnr / 50,
            target_digest="0",
            coverage=0.99 if PROTOCOLS[record.protocol].aligned else None,
            prediction=f"{s.id}.png",
        )
        for s, psnr in zip(samples, rng.normal(level, 1, len(samples)).tolist(), strict=True)
    ]
    values = {
        "format": FORMAT,
        "metrics": (metrics := {name: METRICS[name].info for name in ("psnr", "ssim")}),
        "dataset": dataset,
        "split": "test",
        "protocol": record.protocol,
        "signature": f"{PROTOCOLS[record.protocol].signature}|metrics:psnr,ssim",
        "complete": True,
        "expected": len(images),
        "targets_digest": digest_of_targets(images),
        "versions": {},
        "sources": {"preds": "/home/someone/preds"},
        "summary": summarize(images, metrics),
        "images": images,
    }
    return Result(**values | changes)
