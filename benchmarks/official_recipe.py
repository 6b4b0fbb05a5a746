"""RSBlur's scoring recipe as plain library calls: the oracle of the tests and the baseline of the benchmark.

It also runs on the authors' pinned OpenCV 4.2 and scikit-image 0.17, to check agreement with those.
"""

import cv2
import numpy as np
from skimage.metrics import structural_similarity


def official_scores(
    prediction: np.ndarray, target: np.ndarray, epsilon: float = 0, clip: bool = True
) -> "tuple[float, float]":
    """PSNR and SSIM of two 8-bit RGB images."""
    prediction, target = prediction.astype(np.float32) / 255, target.astype(np.float32) / 255
    prediction = prediction * (np.sum(target * prediction) / np.sum(prediction * prediction))
    greys = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (target, prediction)]
    stop = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 100, epsilon)
    _, warp = cv2.findTransformECC(*greys, np.eye(3, dtype=np.float32), cv2.MOTION_HOMOGRAPHY, stop, None, 5)
    size = target.shape[1::-1]
    warped = cv2.warpPerspective(
        prediction, warp, size, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REFLECT
    )
    mask = cv2.warpPerspective(
        np.ones_like(target), warp, size, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    )
    warped, target = (warped.clip(0, 1) if clip else warped) * mask, target * mask
    psnr = 10 * np.log10(mask.sum(dtype=np.float64) / np.square(warped - target).sum(dtype=np.float64))
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1.0, "full": True}
    maps = [structural_similarity(target[..., c], warped[..., c], **options)[1] for c in range(3)]
    return float(psnr), float(
        np.mean(maps, axis=0, dtype=np.float64)[5:-5, 5:-5][mask[5:-5, 5:-5, 0] > 0].mean()
    )
