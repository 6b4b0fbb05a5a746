"""Whatever is done to a file that rsbench parses, it is either used or refused with a message."""

import copy
import json
import os
from contextlib import suppress
from pathlib import Path

import pytest
import tomli
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rsbench
from rsbench.baselines import load_recipe
from rsbench.cli.assignments import parse_changes
from rsbench.common.images.files import write_image
from rsbench.leaderboard.report.comparison import comparison_tables
from rsbench.leaderboard.site import show
from rsbench.leaderboard.submissions.checks import check_submission
from rsbench.leaderboard.tables import render
from rsbench.loaders import get_dataset, open_dataset
from rsbench.loaders.lenses import read_meta
from rsbench.scoring import Result
from rsbench.scoring.result import Method
from rsbench.synth import Synthesizer
from tests.leaderboard.results import made_up_result
from tests.trees import texture

ROOT = Path(__file__).parents[1]
fuzz = settings(
    derandomize=True,
    max_examples=int(os.environ.get("RSBENCH_FUZZ_EXAMPLES", 150)),
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
TEXTS = st.text(max_size=12) | st.sampled_from(
    ["", "inf", "all", "ebb", "none", "../x.toml", "\0.toml", "~nobody-at-all/a.toml"]
)
SCALARS = st.booleans() | st.integers(-3, 300) | st.sampled_from([2**70, 1e-300, 1e300]) | st.floats() | TEXTS
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)


def places(content):
    for key in (
        range(len(content)) if isinstance(content, list) else content if isinstance(content, dict) else ()
    ):
        yield content, key
        yield from places(content[key])


def mutated(data, content, values=VALUES):
    """A copy with one value replaced or removed."""
    content = copy.deepcopy(content)
    container, key = data.draw(st.sampled_from(list(places(content))))
    if data.draw(st.integers(0, 5)):
        container[key] = data.draw(values)
    else:
        del container[key]
    return content


def spliced(data, original):
    start = data.draw(st.integers(0, len(original)))
    return (
        original[:start]
        + data.draw(st.binary(max_size=4))
        + original[start + data.draw(st.integers(0, 20)) :]
    )


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_toml(key)} = {as_toml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def write_damaged_toml(data, source, path):
    content = mutated(data, tomli.loads(source))
    text = "".join(f"{key} = {as_toml(value)}\n" for key, value in content.items()).encode()
    path.write_bytes(data.draw(st.sampled_from([text, text, spliced(data, source.encode())])))
    return path


@pytest.mark.parametrize("example", ["synth/noisy-night.toml", "synth/cameras/example.toml"])
@fuzz
@given(st.data())
def test_variant_and_camera_files(tmp_path, example, data):
    with suppress(rsbench.InputError):
        synth = Synthesizer(write_damaged_toml(data, (ROOT / example).read_text(), tmp_path / "fuzzed.toml"))
        assert synth.from_image(texture(0, 8, 8), 0).blur.isfinite().all()


@fuzz
@given(st.data(), TEXTS, TEXTS)
def test_recipes(tmp_path, data, key, value):
    source = (
        "steps = 9\ninit = 'a'\nnetwork.width = 8\n"
        + (ROOT / "baselines/rsblur-table2-row08.toml").read_text()
    )
    with suppress(rsbench.InputError):
        recipe = load_recipe(write_damaged_toml(data, source, tmp_path / "fuzzed.toml"))
        assert recipe.learning_rate_at(0, recipe.total_steps(100)) >= 0
    with suppress(rsbench.InputError):
        assert load_recipe("srn", parse_changes([f"{key}={value}", f"variant={value}"])).model == "srn"


@fuzz
@given(st.data())
def test_meta(tmp_path, data):
    original = b"00075, Sony50mmf1.8BS, Sony50mmf16.0BS, 55\nreal_5, Canon50mmf1.4BS, Sony50mmf1.8BS, 30\n"
    (tmp_path / "meta.txt").write_bytes(spliced(data, spliced(data, original)))
    with suppress(rsbench.InputError):
        for sample in read_meta(tmp_path / "meta.txt"):
            row = {column.name: column.value(sample) for column in get_dataset("betd").columns}
            # A lens may be named by its f-number alone.
            optional = ("_brand", "_focal_length_mm")
            assert all(value is not None for name, value in row.items() if not name.endswith(optional))
            assert min(row["source_f_number"], row["target_f_number"]) > 0


@fuzz
@given(st.data())
def test_results_and_submissions(tmp_path, data):
    samples = get_dataset("rsblur").official_samples()["test"][::1200]
    method = Method(name="A", paper="https://example.org", tricks=("tiles",), parameters_m=1)
    clean = made_up_result(
        samples=samples, method=method, prediction_settings={"parameters": 5, "trained_on": "x"}
    )
    text = json.dumps(mutated(data, clean.model_dump(mode="json"), VALUES | st.none())).encode()
    (path := tmp_path / "fuzzed.json").write_bytes(
        data.draw(st.sampled_from([text, text, spliced(data, text)]))
    )
    for use in (
        lambda: show([str(path)], "latex", folder=tmp_path).encode(),
        lambda: render(comparison_tables({"a": clean, "b": Result.load(path)})).encode(),
        lambda: render(comparison_tables({"a": Result.load(path), "b": clean})).encode(),
        lambda: check_submission(Result.load(path), path, {}) is None,
    ):
        with suppress(rsbench.InputError):
            assert use()


@pytest.fixture
def generated(tmp_path, cli):
    write_image(tmp_path / "photos/a.png", texture(0))
    assert cli("synth", "images", "photos", "--out", "out", "--variant", "srgb").status == 0
    paths = tmp_path / "out/rsbench-dataset.json", tmp_path / "out/train/metadata.jsonl"
    return {path: json.loads(path.read_text()) for path in paths}


@fuzz
@given(st.data())
def test_generated_folders(generated, tmp_path, data):
    victim = data.draw(st.sampled_from(list(generated)))
    for path, content in generated.items():
        path.write_text(json.dumps(mutated(data, content) if path == victim else content))
    with suppress(rsbench.InputError):
        assert open_dataset(root=tmp_path / "out").split().expected > 0


@pytest.mark.parametrize("save", [lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\r\n")])
def test_files_saved_on_windows(tmp_path, save):
    source = ROOT / "baselines/rsblur-table1-row10.toml"
    (tmp_path / "recipe.TOML").write_bytes(save(source.read_text()).encode())
    assert load_recipe(tmp_path / "recipe.TOML") == load_recipe(source)
    (result := made_up_result(dataset="ebb")).save(tmp_path / "r.json")
    (tmp_path / "r.json").write_bytes(save((tmp_path / "r.json").read_text()).encode())
    assert Result.load(tmp_path / "r.json") == result


@pytest.mark.parametrize(
    "text", ["a\\u0000.toml", "~nobody-at-all/a.toml", "x" * 5000 + ".toml", "mine.toml"]
)
def test_odd_paths_inside_a_file(tmp_path, text):
    (tmp_path / "mine.toml").write_text(f'camera = "{text}"')
    with pytest.raises(rsbench.InputError, match=r"mine\.toml"):
        Synthesizer(tmp_path / "mine.toml")
