"""`rsbench.CropDataset` in a stock DataLoader."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler, Subset, random_split

import rsbench
from rsbench.baselines import load_recipe, train
from rsbench.common.images.files import write_image
from rsbench.synth import Synthesizer, get_variant
from rsbench.synth.sources.source import Source
from tests.trees import blurred, make_tree, official_ids, texture, write_pairs


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_pairs(tmp_path_factory.mktemp("pairs"), [("train", 10), ("test", 2)])


def epoch(loader):
    return [
        (key, blur.numpy().tobytes())
        for batch in loader
        for key, blur in zip(batch["id"], batch["blur"], strict=True)
    ]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 2},
        {"num_workers": 2, "persistent_workers": True},
        {"num_workers": 1, "multiprocessing_context": "spawn"},
    ],
)
def test_epochs_are_fresh_and_whole_and_a_seed_repeats_them(root, options):
    def run(seed, options=options):
        loader = DataLoader(rsbench.CropDataset(root=root, variant="full", crop=32, seed=seed), 5, **options)
        return [epoch(loader), epoch(loader)]

    first, second = run(0)
    assert len({*first, *second}) == 2 * len(first) == 120
    assert all(set(Counter(key for key, _ in crops).values()) == {6} for crops in (first, second))
    assert len({key for key, _ in first[:5]}) == 5, "a batch mixes images"
    forked = {key: value for key, value in options.items() if key != "multiprocessing_context"}
    assert run(0, forked) == [first, second]
    assert not {*first} & {*run(1, forked)[0]}


@pytest.mark.parametrize(("ranks", "workers"), [(2, 0), (3, 2), (10, 2)])
def test_ranks_share_the_images_out_evenly_whatever_their_seeds(root, monkeypatch, ranks, workers):
    monkeypatch.setenv("WORLD_SIZE", str(ranks))
    shares = []
    for rank in range(ranks):
        monkeypatch.setenv("RANK", str(rank))
        crops = rsbench.CropDataset(root=root, variant="full", crop=32, seed=rank)
        shares.append(epoch(DataLoader(crops, 5, num_workers=workers)))
        assert len(set(shares[-1])) == len(crops) == 6 * -(-10 // ranks)
    assert len({key for share in shares for key, _ in share}) == 10


def test_what_would_choose_by_index_is_refused(root):
    crops = rsbench.CropDataset(root=root, crop=32)
    for part in (random_split(crops, [0.5, 0.5])[0], Subset(crops, [0])):
        with pytest.raises(TypeError, match="validation_share"):
            next(iter(DataLoader(part)))
    with pytest.raises(ValueError, match="IterableDataset"):
        DataLoader(crops, sampler=DistributedSampler(crops, 2, 0))


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
def test_a_restart_carries_on_from_its_epoch(root, options):
    unbroken, restarted = (
        DataLoader(rsbench.CropDataset(root=root, crop=32), 5, **options) for _ in range(2)
    )
    expected = [epoch(unbroken) for _ in range(3)]
    restarted.dataset.set_epoch(1)
    assert [epoch(restarted), epoch(restarted)] == expected[1:]
    restarted.dataset.set_epoch(0)
    assert epoch(restarted) == expected[0]


def test_the_default_seed_is_pytorchs(root):
    def run(seed):
        torch.manual_seed(seed)
        return epoch(DataLoader(rsbench.CropDataset(root=root, crop=32), 5))

    assert run(1) == run(1) != run(2)


def test_it_can_be_used_before_and_after_workers_are_forked(root):
    crops = rsbench.CropDataset(root=root, variant="full", crop=32)
    early = next(stream := iter(crops))["blur"].numpy().tobytes()
    assert early not in {blur for _, blur in epoch(DataLoader(crops, 5, num_workers=2))}
    assert next(stream)["blur"].numpy().tobytes() != early


@pytest.mark.parametrize(
    ("sharp", "blurred_file", "root", "cause"),
    [
        ("A/{}.png", "B/{}.png", "", "seems to hold pairs"),
        ("{}_short.png", "{}_long.png", "", "seems to hold pairs"),
        ("{}.png", "{}_blur.png", "", "blurred, by its name"),
        ("train_sharp/{}.png", "train_blur/{}.png", "train_blur", "holds inputs"),
        ("target/{}.png", "input/{}.png", "input", "holds inputs"),
    ],
)
def test_blurred_files_never_become_targets(tmp_path, sharp, blurred_file, root, cause):
    for index in range(3):
        write_image(tmp_path / "data" / sharp.format(index), texture(index))
        write_image(tmp_path / "data" / blurred_file.format(index), blurred(texture(index)) // 2)
    with pytest.raises(rsbench.InputError, match=cause):
        rsbench.CropDataset(root=tmp_path / "data" / root, crop=16)


def test_scenes_with_the_same_file_names_are_photographs(tmp_path):
    for index, name in enumerate(
        ["low_tide/1", "low_tide/2", "train_station/1", "clean_room/1", "clean_room/2"]
    ):
        write_image(tmp_path / f"{name}.png", texture(index))
    assert len({item["id"] for item in rsbench.CropDataset(root=tmp_path, crop=32)}) == 5


def test_real_pairs_are_cut_and_turned_alike(tmp_path):
    for role in ("input", "target"):
        write_image(tmp_path / f"{role}/a.png", texture(0) if role == "input" else 255 - texture(0))
    for item in rsbench.CropDataset(root=tmp_path, crop=16):
        assert (item["id"], item["blur"].shape, item["blur"].is_contiguous()) == ("a", (3, 16, 16), True)
        torch.testing.assert_close(item["blur"], 1 - item["sharp"])


def test_a_photographs_crop_is_blurred_with_what_lies_around_it(tmp_path):
    write_image(tmp_path / "a.png", picture := texture(0, 40, 40))
    variant = get_variant("srgb")
    options = {
        "root": tmp_path,
        "variant": variant,
        "crop": 24,
        "flips": "none",
        "quarter_turns": [0],
        "seed": 0,
    }
    for item, cut in zip(
        *(rsbench.CropDataset(**options, render_later=later) for later in (False, True)), strict=True
    ):
        whole = Synthesizer(variant).from_image(picture, "a", epoch=cut["serial"])
        windows = [np.s_[:, y : y + 24, x : x + 24] for y in range(17) for x in range(17)]
        (window,) = [w for w in windows if torch.equal(whole.target[w], item["sharp"])]
        assert (whole.blur[window] - item["blur"]).abs().max() < 1e-4


@pytest.mark.parametrize("source", ["photographs", "rsblur", "pairs"])
def test_rendering_later_gives_the_same_batch(root, tmp_path, source):
    make_tree(tmp_path, "rsblur", official_ids("rsblur", "train", 3), "train")
    options = {
        "photographs": {"root": root / "train/target"},
        "rsblur": {"root": tmp_path, "variant": "full"},
        "pairs": {"root": root},
    }[source]
    now, later = (rsbench.CropDataset(**options, crop=32, render_later=choice) for choice in (False, True))
    expected, cut = (next(iter(DataLoader(crops, 4))) for crops in (now, later))
    assert cut["sharp"].dtype == torch.uint8
    torch.testing.assert_close(later.render(cut, "cpu")["blur"], expected["blur"])


def test_a_test_split_is_never_the_default(root):
    for folder in (root / "test", root / "test/target"):
        with pytest.raises(rsbench.InputError, match="test"):
            rsbench.CropDataset(root=folder, crop=32)
        assert len(rsbench.CropDataset(root=folder, crop=32, split="test")) == 12


def test_rows_and_pairs_collate(tmp_path, root):
    make_tree(tmp_path, "rsblur", official_ids("rsblur", "train", 2), "train")
    for options in ({}, {"variant": "full"}, {"streaming": True}):
        (batch,) = DataLoader(
            rsbench.load_dataset("rsblur", root=tmp_path, split="train", **options).with_format("torch"), 2
        )
        assert batch["blur"].shape == (2, 3, 48, 64)
    assert len(next(iter(DataLoader(rsbench.load_dataset(root)["train"].with_format("torch"), 2)))["id"]) == 2
    pairs = [Synthesizer().from_image(texture(seed), seed) for seed in range(2)]
    (batch,) = DataLoader(pairs, 2, num_workers=1)
    assert (batch.blur.shape, batch.mask.shape, batch.parameters) == (
        (2, 3, 48, 64),
        (2, 3, 48, 64),
        [p.parameters for p in pairs],
    )


def test_a_short_run_sees_every_image(tmp_path, monkeypatch):
    write_pairs(tmp_path / "data", [("train", 40)], size=(96, 96))
    seen, read = set(), Source.read
    monkeypatch.setattr(Source, "read", lambda self: seen.add(self.id) or read(self))
    for epochs in (1, 7):
        seen.clear()
        changes = {"epochs": epochs, "batch_size": 4, "crop": 16, "network.width": 2, "network.blocks": 1}
        train(load_recipe("srn", changes), tmp_path / str(epochs), tmp_path / "data")
        assert len(seen) == 40
