"""Sources from a video: upright, with all its bits, one moment to a frame, and never across a cut."""

from collections import deque
from collections.abc import Iterator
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
from rsbench.common.images.levels import Pixels, to_float
from rsbench.common.progress import notify
from rsbench.errors import InputError, counted
from rsbench.synth.sources.folders import report_leftovers
from rsbench.synth.sources.source import Source

# A cut changes a thumbnail by this much on average, and by this many times what the other steps do.
_CUT_CHANGE, _CUT_RATIO = 0.06, 5
# EXIF's orientation, by the signs of a display matrix.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5, (0, 1, -1, 0): 6, (0, -1, -1, 0): 7, (0, -1, 1, 0): 8,
}  # fmt: skip


class Video:
    def __init__(self, path: Path, window: int, stride: int) -> None:
        self.path, self._window, self._stride, self._has_reported = path, window, stride, False
        with self._opened() as (container, stream):
            self.pixels: int = stream.codec_context.width * stream.codec_context.height
            if self.pixels > MAX_PIXELS:
                raise InputError(f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels. Shrink it.")
            first = next(container.decode(stream), None)
            self._is_interlaced = bool(first and first.interlaced_frame)
            self._declared: int = stream.frames * (1 + self._is_interlaced)
        self.total = max(0, (self._declared - window) // stride + 1) or None

    def sources(self) -> Iterator[Source]:
        """Decoded as they are needed."""
        recent: deque[Pixels] = deque(maxlen=self._window)
        count = used = made = cut = 0
        for count, frame in enumerate(self._frames(), 1):
            recent.append(frame)
            if count < self._window or (count - self._window) % self._stride:
                continue
            used = count
            if _has_cut(recent):
                cut += 1
            else:
                made += 1
                name = f"{self.path.stem}_{count - self._window + self._window // 2:06d}"
                yield Source(name, "frames", frames=tuple(recent), scene=self.path.stem, video=self.path)
        if not self._has_reported:
            self._has_reported = True
            if self._is_interlaced:
                notify(f"{self.path} is interlaced, so each field was made into a frame.")
            if count < 0.99 * self._declared:
                notify(
                    f"{self.path} declares {counted(self._declared, 'frame')}, but only {count:,} could be "
                    "decoded. It may be cut short."
                )
            if cut:
                notify(f"Left out, for a cut between two scenes: {counted(cut, 'window')}.")
            report_leftovers(self.path, count - used, self._window, made)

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

    def _frames(self) -> Iterator[Pixels]:
        with self._opened() as (container, stream):
            frames = container.decode(stream)
            if (first := next(frames, None)) is None:
                return
            graph, orientation = _to_rgb(stream, first), _orientation(first)
            for frame in chain([first], frames, [None]):
                graph.push(frame)
                try:
                    while True:
                        yield np.ascontiguousarray(upright(graph.pull().to_ndarray(), orientation))
                except (av.BlockingIOError, av.EOFError):
                    pass


def _to_rgb(stream: Any, first: Any) -> Any:
    graph = av.filter.Graph()
    is_deep = first.format.components[0].bits > 8
    graph.link_nodes(
        graph.add_buffer(
            width=first.width, height=first.height, format=first.format, time_base=stream.time_base
        ),
        *([graph.add("bwdif", "mode=send_field:deint=all")] if first.interlaced_frame else []),
        graph.add("scale", "flags=bicubic+accurate_rnd+full_chroma_int"),
        graph.add("format", "rgb48le" if is_deep else "rgb24"),
        graph.add("buffersink"),
    ).configure()
    return graph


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
