"""Sources from videos: upright, in sRGB with all their bits, and never across a cut or a gap in time."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path
from statistics import median_low
from typing import Any

import av
import av.filter
import cv2
import numpy as np

from rsbench.common.images.formats import MAX_PIXELS, upright
from rsbench.common.images.hdr import HLG, PQ, to_srgb
from rsbench.common.images.levels import Pixels, to_float
from rsbench.common.progress import notify
from rsbench.errors import InputError, counted
from rsbench.synth.sources.folders import report_leftovers
from rsbench.synth.sources.source import Source

# A cut changes a thumbnail by this much on average, and by this many times what the other steps do.
_CUT_CHANGE, _CUT_RATIO = 0.06, 5
# A step in time is a gap if it is this much longer than the shortest; many files round to milliseconds.
_GAP_RATIO, _ROUNDING_SECONDS = 1.5, 0.001
_LONG_EXPOSURE_SECONDS = 0.25
_UNSPECIFIED_MATRIX, _LOG_CURVES = 2, (9, 10, 17)
# EXIF's orientation, by the signs of a display matrix.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5, (0, 1, -1, 0): 6, (0, -1, -1, 0): 7, (0, -1, 1, 0): 8,
}  # fmt: skip


class Videos:
    def __init__(self, source: Path, paths: Mapping[str, Path], window: int, stride: int) -> None:
        self._source, self._window, self._has_reported = source, window, False
        self._videos = [Video(path, window, stride, name) for name, path in paths.items()]
        self.pixels = max(video.pixels for video in self._videos)
        totals = [video.total for video in self._videos]
        self.total = None if None in totals else sum(filter(None, totals)) or None

    def sources(self) -> Iterator[Source]:
        for video in self._videos:
            yield from video.sources()
        if not self._has_reported:
            self._has_reported, tally = True, sum((video.tally for video in self._videos), Counter[str]())
            for note in dict.fromkeys(note for video in self._videos for note in video.notes()):
                notify(note)
            for cause in ("a cut between two scenes", "a gap in time"):
                if tally[cause]:
                    notify(f"Left out, for {cause}: {counted(tally[cause], 'window')}.")
            report_leftovers(self._source, tally["left over"], self._window, tally["made"])


class Video:
    def __init__(self, path: Path, window: int, stride: int, name: str | None = None) -> None:
        self.path, self._window, self._stride, self._name = path, window, stride, name or path.stem
        with self._opened() as (container, stream):
            self.pixels: int = stream.codec_context.width * stream.codec_context.height
            if self.pixels > MAX_PIXELS:
                raise InputError(f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels. Shrink it.")
            first = next(container.decode(stream), None)
            self._transfer = stream.codec_context.color_trc
            self._primaries = stream.codec_context.color_primaries
            if self._transfer in _LOG_CURVES:
                raise InputError(f"{path} has a logarithmic or cinema curve. Convert it to BT.709.")
            self._is_interlaced = bool(first and first.interlaced_frame)
            self._declared: int = stream.frames * (1 + self._is_interlaced)
            self._duration = float((stream.duration or 0) * stream.time_base)
            self._rounding = min(float(stream.time_base), _ROUNDING_SECONDS)
        self.total = max(0, (self._declared - window) // stride + 1) if self._declared else None
        self.tally: Counter[str] = Counter()
        self._times: list[float] = []

    def sources(self) -> Iterator[Source]:
        """Decoded as they are needed."""
        recent: deque[Pixels] = deque(maxlen=self._window)
        self.tally, self._times = Counter(), []
        for count, (frame, time) in enumerate(self._frames(), 1):
            recent.append(frame)
            self._times.append(time)
            self.tally["left over"] += 1
            if count < self._window or (count - self._window) % self._stride:
                continue
            steps, self.tally["left over"] = np.diff(self._times[-self._window :]), 0
            if steps.max() > _GAP_RATIO * steps.min() + self._rounding:
                self.tally["a gap in time"] += 1
            elif _has_cut(recent):
                self.tally["a cut between two scenes"] += 1
            else:
                self.tally["made"] += 1
                yield Source(
                    f"{self._name}_{count - self._window + self._window // 2:06d}",
                    "frames",
                    frames=tuple(recent),
                    scene=self._name,
                    video=self.path,
                    seconds=float(steps.mean()) * self._window,
                )

    def notes(self) -> Iterator[str]:
        """After a whole pass over its sources."""
        count, step = len(self._times), _usual_step(self._times)
        if self._is_interlaced:
            yield f"{self.path} is interlaced, so each field was made into a frame."
        if self._transfer in (HLG, PQ):
            yield "High dynamic range (HLG or PQ) was converted to sRGB, in which the highlights clip."
        # An edit list hides some of the frames that are declared, and shortens the duration to match.
        seconds = self._times[-1] - self._times[0] if self._times else 0
        if count < 0.99 * self._declared and not 0 < self._duration < 1.01 * seconds + 3 * step:
            yield (
                f"{self.path} declares {counted(self._declared, 'frame')}, but only {count:,} could be "
                "decoded. It may be cut short."
            )
        if exposure := self._window * step:
            yield (
                f"{self._window} frames at {1 / step:.4g} fps amount to an exposure of {exposure:.2g} s."
                + (
                    " That is far longer than a hand-held shot's, unless the video is slowed down."
                    if exposure > _LONG_EXPOSURE_SECONDS
                    else ""
                )
            )

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        try:
            # A playlist is a video to FFmpeg, and could otherwise make it fetch any address.
            with av.open(f"file:{self.path}", options={"protocol_whitelist": "file"}) as container:
                if not container.streams.video:
                    raise InputError(f"{self.path} is not a video: it has no pictures. Check the path.")
                stream = container.streams.video[0]
                if (decoder := stream.codec_context) is None:
                    raise InputError(
                        f"{self.path} is in a format that this FFmpeg cannot decode. Convert it to H.264, or "
                        "to a folder of frames."
                    )
                decoder.thread_type = "AUTO"
                try:
                    yield container, stream
                finally:
                    # Let the decoder's threads finish. An older PyAV frees them while it holds the GIL, for
                    # which they wait once FFmpeg's log goes to Python, as importing torchvision arranges.
                    decoder.flush_buffers()
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path} is not a video that FFmpeg reads whole ({error.strerror}). Convert it to MP4, "
                "or to a folder of frames."
            ) from None

    def _frames(self) -> Iterator[tuple[Pixels, float]]:
        """With their times, which are all 0 in a bare stream."""
        with self._opened() as (container, stream):
            frames = container.decode(stream)
            if (first := next(frames, None)) is None:
                return
            graph, orientation = _to_rgb(stream, first), _orientation(first)
            for frame in chain([first], frames, [None]):
                graph.push(frame)
                try:
                    while True:
                        pixels = to_srgb(
                            (shown := graph.pull()).to_ndarray(), self._transfer, self._primaries
                        )
                        yield np.ascontiguousarray(upright(pixels, orientation)), shown.time or 0
                except (av.BlockingIOError, av.EOFError):
                    pass


def _to_rgb(stream: Any, first: Any) -> Any:
    graph = av.filter.Graph()
    is_hdr = stream.codec_context.color_trc in (HLG, PQ)
    is_deep = is_hdr or first.format.components[0].bits > 8
    options = "flags=bicubic+accurate_rnd+full_chroma_int"
    # FFmpeg would take any untagged video for BT.601. Players go by its size.
    if first.colorspace == _UNSPECIFIED_MATRIX and not first.format.is_rgb:
        is_hd = max(first.width, first.height) >= 1280 or min(first.width, first.height) > 576
        options += f":in_color_matrix={'bt2020' if is_hdr else 'bt709' if is_hd else 'bt601'}"
    graph.link_nodes(
        graph.add_buffer(
            width=first.width, height=first.height, format=first.format, time_base=stream.time_base
        ),
        *([graph.add("bwdif", "mode=send_field:deint=all")] if first.interlaced_frame else []),
        graph.add("scale", options),
        graph.add("format", "rgb48le" if is_deep else "rgb24"),
        graph.add("buffersink"),
    ).configure()
    return graph


def _usual_step(times: Sequence[float]) -> float:
    """The mean of those that are no gap, which evens out rounded times."""
    if not len(steps := np.diff(times)):
        return 0
    return max(0, float(steps[steps <= _GAP_RATIO * abs(np.median(steps)) + _ROUNDING_SECONDS].mean()))


def _orientation(frame: Any) -> int:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    turn = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]] / 2**16
    return _ORIENTATIONS.get(tuple(np.sign(turn.round())), 1)


def _has_cut(frames: deque[Pixels]) -> bool:
    sparse = (frame[:: 1 + len(frame) // 128, :: 1 + len(frame) // 128] for frame in frames)
    thumbnails = [cv2.resize(to_float(frame), (16, 16), interpolation=cv2.INTER_AREA) for frame in sparse]
    changes = [float(np.abs(first - second).mean()) for first, second in pairwise(thumbnails)]
    return max(changes) > max(_CUT_CHANGE, _CUT_RATIO * median_low(changes))
