"""While the first kernel of aligned 8-bit scoring compiles, other cores start on the later ones."""

from threading import Thread

import numpy as np

from rsbench.scoring.alignment.ecc import fit_smoothed
from rsbench.scoring.alignment.warping import gain_of, resample
from rsbench.scoring.metrics import METRICS
from rsbench.scoring.metrics.record import Compared
from rsbench.scoring.protocols import GAUSSIAN


def compile_later_kernels() -> None:
    image = np.zeros((3, 16, 16), np.uint8)
    floats = image.astype(np.float32)
    pair = Compared(floats, image, 255, GAUSSIAN, (), image)
    # The longest comes first, so that all cores finish together.
    for work in (
        lambda: fit_smoothed(floats[0], floats[1]),
        lambda: [METRICS[name].function(pair) for name in ("ssim", "psnr")],
        lambda: resample(image, image, np.eye(3), gain_of(image, image), None),
    ):
        Thread(target=work, daemon=False).start()
