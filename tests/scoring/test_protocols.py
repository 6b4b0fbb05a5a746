import csv
import math

import cv2
import numpy as np
import pytest
import skimage.data
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torchmetrics.functional import image as oracles

import rsbench
from benchmarks.official_recipe import official_scores
from rsbench.common.images.files import read_image
from rsbench.scoring.pairs import score_pair
from rsbench.scoring.protocols import PROTOCOLS
from tests.trees import blurred, texture

SHARP = skimage.data.astronaut()
BLURRED = cv2.blur(SHARP, (9, 1))
GAUSSIAN = {"gaussian_weights": True, "use_sample_covariance": False}


def score(prediction, target, protocol, **options):
    return score_pair(
        np.ascontiguousarray(prediction), np.ascontiguousarray(target), PROTOCOLS[protocol], **options
    )


def volume_ssim(first, second):
    x, y = first / 255, second / 255
    mx, my, xx, yy, xy = (
        gaussian_filter(v, 1.5, mode="nearest", radius=5) for v in (x, y, x * x, y * y, x * y)
    )
    numerator = (2 * mx * my + 1e-4) * (2 * (xy - mx * my) + 9e-4)
    return np.mean(numerator / ((mx**2 + my**2 + 1e-4) * (xx - mx**2 + yy - my**2 + 9e-4)))


def test_scores_match_the_authors_scorer(shared):
    with (shared / "golden/aligned-scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 11
    for row in rows:
        scores = score(read_image(shared / row["prediction"]), read_image(shared / row["target"]), "rsblur")
        assert scores.psnr == pytest.approx(float(row["psnr"]), abs=0.001), row["prediction"]
        assert scores.ssim == pytest.approx(float(row["ssim"]), abs=0.00003), row["prediction"]


@pytest.mark.parametrize("protocol", ["rsblur", "realblur"])
@pytest.mark.parametrize("case", ["shifted", "dimmed", "dark", "clipped", "smeared", "turned"])
def test_aligned_scores_match_the_recipe_in_library_calls(protocol, case):
    turn = cv2.getRotationMatrix2D((200, 150), 1.5, 1.02)
    prediction, target = {
        "shifted": (np.roll(BLURRED, (2, -3), (0, 1)), SHARP),
        "dimmed": (BLURRED // 2, SHARP),
        "dark": (BLURRED // 10, SHARP // 10),
        "clipped": (cv2.multiply(BLURRED, (1.5,) * 3), cv2.multiply(SHARP, (2.0,) * 3)),
        "smeared": (cv2.blur(SHARP, (21, 9)), SHARP),
        "turned": (cv2.warpAffine(BLURRED, turn, (512, 512)), SHARP),
    }[case]
    prediction, target = prediction[40:261, 100:357], target[40:261, 100:357]
    psnr, ssim = official_scores(prediction, target, clip=protocol == "rsblur")
    scores = score(prediction, target, protocol)
    assert (scores.psnr, scores.ssim) == (pytest.approx(psnr, abs=0.005), pytest.approx(ssim, abs=1e-4))


def test_alignment_forgives_shift_and_gain():
    target, moved = SHARP[100:356, 100:356], BLURRED[100:356, 102:358]
    aligned = score(moved, target, "rsblur").psnr
    assert aligned > score(moved, target, "plain").psnr + 1
    assert score(moved // 2, target, "rsblur").psnr == pytest.approx(aligned, abs=0.02)


@pytest.mark.parametrize("kind", ["black", "flat", "inverted", "noise"])
def test_failed_alignment_falls_back(kind):
    prediction = {
        "black": np.zeros_like(SHARP),
        "flat": np.full_like(SHARP, 128),
        "inverted": 255 - SHARP,
        "noise": np.random.default_rng(0).integers(0, 256, SHARP.shape, np.uint8),
    }[kind]
    scores = score(prediction, SHARP, "rsblur")
    values, target = prediction / 255, SHARP / 255
    gained = np.clip(values * ((values * target).sum() / (values**2).sum() if values.any() else 1), 0, 1)
    assert (scores.fallback, scores.coverage) == (True, 1)
    assert scores.psnr == pytest.approx(peak_signal_noise_ratio(target, gained), abs=1e-4)
    expected = structural_similarity(target, gained, data_range=1, channel_axis=2, **GAUSSIAN)
    assert scores.ssim == pytest.approx(expected, abs=1e-5)


def test_each_ssim_has_its_own_name():
    found = {name: round(score(BLURRED, SHARP, name).ssim, 4) for name in ("plain", "bokeh", "gopro")}
    assert found == {"plain": 0.7995, "bokeh": 0.8101, "gopro": 0.8958}


def test_chroma_counts_and_the_signature_says_so():
    red, green = np.full((16, 16, 3), (196, 0, 0), np.uint8), np.full((16, 16, 3), (0, 100, 0), np.uint8)
    assert score(red, green, "plain").ssim < 0.5
    assert "space:rgb|peak:format|align:none|ssim:gaussian11|border:5" in PROTOCOLS["plain"].signature


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(11, 90), st.integers(11, 90), st.integers(0, 255), st.integers(0, 255), st.integers(0, 99))
@example(11, 11, 0, 38, 1).via("one dark pixel, where float32 cancels worst")
def test_unaligned_scores_match_scikit_image_and_scipy(height, width, level, spread, seed):
    noise = np.random.default_rng(seed).normal(0, 1, (2, height, width, 3))
    first, second = np.clip(level + (1 + spread**2 / 500) * noise, 0, 255).astype(np.uint8)
    expected = {
        "plain": structural_similarity(first, second, channel_axis=2, **GAUSSIAN),
        "bokeh": structural_similarity(first, second, channel_axis=2),
        "gopro": volume_ssim(first, second),
    }
    for protocol, ssim in expected.items():
        scores = score(first, second, protocol)
        assert scores.ssim == pytest.approx(ssim, abs=1e-5)
        assert scores.psnr == pytest.approx(peak_signal_noise_ratio(first, second), abs=1e-6)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(11, 40), st.integers(11, 40), st.sampled_from([1, 2, 256]), st.integers(0, 999))
def test_unrelated_images_never_give_nan(height, width, levels, seed):
    prediction = np.random.default_rng(seed).integers(0, levels, (height, width, 3), np.uint8)
    for pair in ((prediction, texture(seed, height, width)), (texture(seed, height, width), prediction)):
        scores = score(*pair, "rsblur")
        assert not math.isnan(scores.psnr)
        assert -1 <= scores.ssim <= 1.00001
        assert 0 < scores.coverage <= 1


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_identical_images_are_perfect_at_any_depth(protocol):
    image = texture(1)
    for prediction in (image, image.astype(np.uint16) * 257):
        scores = score(prediction, image, protocol)
        assert (scores.psnr, scores.ssim) == (math.inf, pytest.approx(1, abs=1e-6))


def test_the_peak_is_the_formats_not_the_predictions():
    dark = np.full((16, 16, 3), 10, np.uint8)
    assert score(dark, dark + 1, "bokeh").psnr == pytest.approx(20 * math.log10(255))


def test_regions_pool_error_and_average_the_whole_ssim_map():
    target, foreground = texture(2), texture(3)[..., 0] > 128
    prediction = blurred(target)
    similarity = structural_similarity(prediction, target, channel_axis=2, full=True)[1]
    regions = score(prediction, target, "bokeh", foreground=foreground).regions
    for name, mask in (("foreground", foreground), ("background", ~foreground)):
        assert regions[name].psnr == pytest.approx(peak_signal_noise_ratio(target[mask], prediction[mask]))
        assert regions[name].ssim == pytest.approx(similarity[mask].mean(), abs=1e-5)
    assert list(score(prediction, target, "bokeh", foreground=foreground & False).regions) == ["background"]


@pytest.mark.parametrize("size", [(11, 13), (48, 64), (150, 200)])
def test_realbokeh_matches_torchmetrics(size):
    target = texture(5, *size)
    for prediction in (blurred(target), texture(6, *size), target // 2):
        ours = score(prediction, target, "realbokeh")
        pair = [torch.from_numpy(image).permute(2, 0, 1)[None] / 255 for image in (prediction, target)]
        ssim = oracles.structural_similarity_index_measure(*pair, data_range=1.0)
        assert ours.ssim == pytest.approx(float(ssim), abs=1e-5)
        assert ours.psnr == pytest.approx(float(oracles.peak_signal_noise_ratio(*pair, 1.0)), abs=1e-4)


@pytest.mark.parametrize("shift", [0.4, 2.6])
def test_a_large_pictures_shortcut_ends_where_the_whole_path_does(monkeypatch, shift):
    target = cv2.resize(texture(0, 250, 300), (1200, 1000), interpolation=cv2.INTER_CUBIC)
    moved = np.array([[1.001, 0.001, shift], [0, 0.999, -shift / 2]])
    prediction = cv2.warpAffine(blurred(target), moved, (1200, 1000), borderMode=cv2.BORDER_REFLECT)
    quick = rsbench.score(prediction, target)
    monkeypatch.setattr("rsbench.scoring.alignment.ecc._LARGE_PIXELS", 10**9)
    whole = rsbench.score(prediction, target)
    assert (quick.psnr, quick.ssim) == (
        pytest.approx(whole.psnr, abs=0.005),
        pytest.approx(whole.ssim, abs=1e-5),
    )
