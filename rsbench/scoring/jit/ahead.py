"""While the first kernels of aligned 8-bit scoring compile, other cores start on the later ones."""

from threading import Thread

import numpy as np

from rsbench.scoring.alignment.warping import gain_of, resample
from rsbench.scoring.metrics import METRICS
from rsbench.scoring.metrics.record import Compared
from rsbench.scoring.protocols import GAUSSIAN


def compile_later_kernels() -> None:
    image = np.zeros((3, 16, 16), np.uint8)
    pair = Compared(image.astype(np.float32), image, 255, GAUSSIAN, (), image)

    def metrics() -> None:
        for name in ("ssim", "psnr"):
            METRICS[name].function(pair)

    Thread(target=metrics, daemon=False).start()
    Thread(
        target=lambda: resample(image, image, np.eye(3), gain_of(image, image), None), daemon=False
    ).start()
