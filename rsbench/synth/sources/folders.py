"""Sources from the user's own photographs and folders of frames."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median_low

from rsbench.common.files import natural_key, walk_files
from rsbench.common.images.folders import check_names, find_photographs, is_image_name
from rsbench.common.progress import notify
from rsbench.errors import InputError, counted
from rsbench.synth.blur.kernels import Kernel
from rsbench.synth.sources.source import Source

_NUMBER = re.compile("([0-9]{1,30})")
_VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".wmv", ".mxf",
    ".3gp", ".flv", ".y4m",
)  # fmt: skip


def image_sources(source: Path, kernels: Mapping[str, Kernel] | None = None) -> list[Source]:
    """A sub-folder is a scene, if there are several. Otherwise each photograph is one."""
    photographs = find_photographs(source)
    has_scenes = len({name.rpartition("/")[0] for name in photographs}) > 1
    return [
        Source(
            name,
            "kernel",
            {"sharp": path},
            kernels=kernels,
            scene=name.rpartition("/")[0] if has_scenes and "/" in name else name,
        )
        for name, path in photographs.items()
    ]


def find_videos(source: Path, window: int) -> dict[str, Path]:
    """By their names without extension; none where there are pictures enough for a window."""
    if not source.is_dir():
        return {source.stem: source} if source.is_file() and not is_image_name(source.name) else {}
    files = sorted(walk_files(source), key=natural_key)
    names = [name for name in files if name.lower().endswith(_VIDEO_SUFFIXES)]
    check_names(source, names)
    videos = {name.rpartition(".")[0]: source / name for name in names}
    # Cameras keep a thumbnail beside each video.
    pictures = [name for name in files if is_image_name(name) and name.rpartition(".")[0] not in videos]
    if videos and len(pictures) >= window:
        notify(f"{source}: its pictures are taken for frames, and {counted(len(names), 'video')} left out.")
        return {}
    if len(videos) < len(names):
        raise InputError(
            f"{source} has videos that differ only in their extension. Rename them, or keep one."
        )
    return videos


def frame_sources(folder: Path, window: int, stride: int) -> list[Source]:
    """Windows of consecutive frames, each named after its middle one."""
    paths = find_photographs(folder)
    sources, leftovers = [], 0
    for clip, names in _clips(list(paths)):
        starts = range(0, len(names) - window + 1, stride)
        leftovers += len(names) - (starts[-1] + window if starts else 0)
        for start in starts:
            frames = [paths[name] for name in names[start : start + window]]
            sources.append(
                Source(names[start + window // 2], "frames", frames=frames, scene=clip or folder.name)
            )
    report_leftovers(folder, leftovers, window, len(sources))
    return sources


def report_leftovers(source: Path, leftovers: int, window: int, made: int) -> None:
    if not made:
        raise InputError(
            f"{source} has no clip of {window} consecutive frames. Lower `window`, or add frames."
        )
    if leftovers:
        notify(f"Left over at the ends of clips, after the last window: {counted(leftovers, 'frame')}.")


def _clips(names: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """A clip's frames share a folder, and differ only in a counter that skips nothing."""
    alike = defaultdict(list)
    for name in names:
        folder, _, stem = name.rpartition("/")
        parts = _NUMBER.split(stem) if _NUMBER.search(stem) else []
        alike[folder, tuple(parts[::2])].append((name, parts))
    clips = defaultdict(list)
    for (folder, _), frames in alike.items():
        numbers = range(1, len(frames[0][1]), 2)
        counter = max((at for at in numbers if len({parts[at] for _, parts in frames}) > 1), default=0)
        for position, (name, parts) in enumerate(frames):
            rest = "".join(parts[:counter] + parts[counter + 1 :]).strip("-_. ")
            clips[folder, rest].append((int(parts[counter]) if counter else position, name))
    shared_folders = Counter(folder for folder, _ in clips)
    for (folder, rest), numbered in clips.items():
        scene = f"{folder}/{rest}".strip("/") if shared_folders[folder] > 1 else folder
        # Frames may be numbered in steps, or by a clock that jitters.
        usual_step = median_low([second[0] - first[0] for first, second in pairwise(numbered)] or [1])
        run = [numbered[0][1]]
        for (before, _), (number, name) in pairwise(numbered):
            if number - before > 1.5 * usual_step:
                yield scene, run
                run = []
            run.append(name)
        yield scene, run
