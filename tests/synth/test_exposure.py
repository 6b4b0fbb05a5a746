import cv2
import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.plain_exposure import plain_bokeh
from rsbench.common.images.files import read_image
from rsbench.common.images.tensors import to_pixels, to_tensor
from rsbench.loaders.lenses import Lens
from rsbench.synth import Synthesizer, render_bokeh
from rsbench.synth.blur.exposure import average_frames
from rsbench.synth.blur.interpolation import flow_frames, interpolate
from rsbench.synth.blur.kernels import normalise_kernel, shake_kernel
from rsbench.synth.bokeh.rendering import blur_radius, lens_kernels
from rsbench.synth.colour import to_linear
from tests.trees import texture


@pytest.fixture(scope="module")
def real_frames(shared):
    return [read_image(path) for path in sorted((shared / "samples/sequence").glob("*.png"))]


def centroid(kernel):
    return np.array(scipy.ndimage.center_of_mass(np.asarray(kernel))) - len(kernel) // 2


def test_flow_beats_blending_on_real_frames(real_frames):
    gains = []
    for first, truth, second in (real_frames[index : index + 3] for index in range(0, 7, 2)):
        (middle,) = flow_frames(to_tensor(first), to_tensor(second), [0.5])
        blend = cv2.addWeighted(first, 0.5, second, 0.5, 0)
        gains.append(cv2.PSNR(middle.permute(1, 2, 0).numpy(), truth) - cv2.PSNR(blend, truth))
    assert np.mean(gains) > 9


def test_the_plain_average_matches_a_published_one(shared, real_frames):
    blur = to_pixels(average_frames(map(to_tensor, real_frames[:8]), False, None)[0])
    assert cv2.absdiff(blur, read_image(shared / "samples/pairs/goproavg-8/blur.png")).max() <= 1


@pytest.mark.parametrize(("side", "step"), [(1, 3), (1, 6), (3, 6)])
def test_a_moving_point_leaves_an_unbroken_streak(side, step):
    frames = np.zeros((9, 64, 64, 3), np.uint8)
    for index, frame in enumerate(frames):
        frame[30 : 30 + side, 6 + step * index : 6 + step * index + side] = 255
    along = np.s_[0, 30 + side // 2, 6 + side : 6 + 8 * step]
    assert Synthesizer("srgb").from_frames(frames, 0).blur[along].min() == 0
    streak = Synthesizer("interp").from_frames(frames, 0).blur[along]
    assert streak.min() > 0.6 * streak.max()
    pair = Synthesizer().from_frames(frames, 0)
    assert pair.blur.shape == pair.mask.shape == (3, 64, 64)
    np.testing.assert_array_equal(to_pixels(pair.target), frames[4])
    assert pair.parameters.alpha > 0


def test_a_learned_interpolator_turns_9_frames_into_65():
    frames = [torch.full((3, 8, 8), 24 * index, dtype=torch.uint8) for index in range(9)]
    made = [frame[0, 0, 0].item() for frame in interpolate(frames, lambda a, b: (a + b) / 2)]
    assert made == list(range(0, 193, 3))


def test_the_mask_counts_saturated_frames_by_channel():
    frames = np.zeros((9, 8, 8, 3), np.uint8)
    frames[:3, 1, 1, 0], frames[:, 2, 2] = 255, 254
    mask = Synthesizer("srgb", clipping="maximum").from_frames(frames, 0).mask
    assert (mask[0, 1, 1].item(), mask.sum().item()) == pytest.approx((1 / 3, 1 / 3))


@pytest.mark.parametrize("size", [(9, 7), (300, 530)])
def test_the_image_and_its_mask_get_the_same_true_convolution(size):
    image, kernel = texture(0, *size), shake_kernel(29, 1)
    image[2:5, 2:5, 1] = 255
    pair = Synthesizer("srgb", clipping="maximum").from_image(image, 0, kernel=kernel)
    for actual, source in (
        (to_linear(pair.blur), to_linear(to_tensor(image))),
        (pair.mask, to_tensor(image) == 255),
    ):
        padded = np.pad(source.double().numpy(), ((0, 0), (14, 14), (14, 14)), "reflect")
        np.testing.assert_allclose(actual, scipy.signal.fftconvolve(padded, kernel[None], "valid"), atol=1e-5)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 30), st.integers(0, 2**53))
def test_kernels_are_normalised_and_centred(radius, seed):
    own = np.random.default_rng(seed).random((radius, radius + 3)) ** 8
    for kernel in (shake_kernel(2 * radius + 1, seed), normalise_kernel(own, "own")):
        assert kernel.min() >= 0
        assert kernel.sum() == pytest.approx(1)
        np.testing.assert_allclose(centroid(kernel), 0, atol=1e-6)


def test_lens_kernels_depend_on_brand_aperture_disparity_and_place():
    canon, sony, stopped = (
        Lens.parse(name) for name in ("Canon50mmf1.8BS", "Sony50mmf1.8BS", "Sony50mmf16BS")
    )
    assert blur_radius(sony, 50, 1920) == pytest.approx(31) == 2 * blur_radius(sony, 25, 1920)
    field = torch.tensor([[0.0, 0.0], [0.0, 1.0]])
    centre, edge = lens_kernels(canon, 20, field)
    assert (centre[20] > 0).sum() == (centre[:, 20] > 0).sum() == 41
    assert (edge[20] > 0).sum() < 0.8 * (edge[:, 20] > 0).sum(), "a cat's eye is narrow towards the centre"
    assert np.abs(centroid(edge)).max() < 0.6
    assert (centre - lens_kernels(sony, 20, field)[0]).abs().sum() > 0.05
    torch.testing.assert_close(*lens_kernels(stopped, 3, field))


def test_bokeh_blurs_light_and_leaves_the_foreground_untouched():
    background, foreground = np.zeros((300, 400, 3), np.uint8), texture(0, 300, 400)
    background[100, 200], background[:, 300:] = 255, 100
    alpha = np.zeros((300, 400), np.uint8)
    alpha[200:] = 255
    image = render_bokeh(background, foreground, alpha, "Canon50mmf1.4BS", 50)
    np.testing.assert_array_equal(to_pixels(image)[200:], foreground[200:])
    assert (to_pixels(image)[:190, 320:] == 100).all()
    spot = to_linear(image)[0, 80:120, 180:220]
    assert spot.sum().item() == pytest.approx(1, abs=0.01)
    assert (spot > 1e-3).sum() == pytest.approx(np.pi * 8.3**2, rel=0.15)


@pytest.mark.parametrize("lens", ["Canon50mmf1.4BS", "Sony50mmf16BS"])
@pytest.mark.parametrize("size", [(150, 203), (4, 90), (61, 30)])
def test_bokeh_matches_the_plain_version(lens, size):
    layers = texture(0, *size), texture(1, *size), cv2.subtract(texture(2, *size)[..., 0], 150) * 2
    image = render_bokeh(*layers, lens, 150).permute(1, 2, 0)
    np.testing.assert_allclose(image, plain_bokeh(*layers, lens, 150), atol=1e-4)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(7, 900), st.integers(7, 200), st.booleans(), st.sampled_from(["Canon50mmf1.4BS", "f/2"]))
def test_bokeh_of_any_shape_matches_the_plain_version(long, short, is_upright, lens):
    size = (long, short) if is_upright else (short, long)
    layers = texture(0, *size), texture(1, *size), np.zeros(size, np.uint8)
    image = render_bokeh(*layers, lens, 60).permute(1, 2, 0)
    np.testing.assert_allclose(image, plain_bokeh(*layers, lens, 60), atol=1e-4)
