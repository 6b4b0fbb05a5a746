"""Code that the user names, as `package.module:name` or `path/to/file.py:name`. Nothing else is ever run."""

import inspect
import os
import re
import stat
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module, invalidate_caches
from itertools import takewhile
from pathlib import Path
from tokenize import TokenError
from types import ModuleType
from typing import Any

from rsbench.common.files import StrPath, absolute, digest_of, fingerprint
from rsbench.common.library_settings import changed
from rsbench.common.resources import is_out_of_memory
from rsbench.errors import InputError

_CODE = re.compile(r"(.+\.py|[\w.]+):([^\W\d][\w.]*)")
_LEVELS_ABOVE = 4
_importing = threading.RLock()
# The user's modules that loading their code has imported: each one's file, and that file's fingerprint.
_imported: dict[str, tuple[Path, str]] = {}
one_at_a_time = threading.RLock()
"""Held around a call of a user's network or metric: either may use global generators and switches."""


def is_code(text: object) -> bool:
    return isinstance(text, str) and bool(_CODE.fullmatch(text))


def anchored_code(text: str, folder: StrPath = "") -> str:
    """With any path made absolute."""
    place, _, name = text.rpartition(":")
    return f"{absolute(place, folder)}:{name}" if place.endswith(".py") else text


def code_label(text: str) -> str:
    """Without its folder, for files that are shared."""
    place, _, name = text.rpartition(":")
    return f"{os.path.basename(place)}:{name}" if place else text


@dataclass(frozen=True)
class Code:
    """A callable by its address. It pickles as that address, so a cluster's workers load it themselves."""

    address: str
    purpose: str

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return Code, (self.address, self.purpose)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.target(*arguments, **options)

    @property
    def label(self) -> str:
        return code_label(self.address)

    @cached_property
    def target(self) -> Any:
        found: Any = self._module
        for part in (name := self.address.rpartition(":")[2]).split("."):
            found = getattr(found, part, None)
        if not callable(found):
            raise InputError(f"{self.address}: there is no function or class {name!r} there. Check the name.")
        return found

    @cached_property
    def digest(self) -> str:
        """Changes with its file, the Python files beside that, and the user's other loaded modules."""
        own = Path(getattr(self._module, "__file__", None) or "")
        files = {*_users_modules().values(), *(own.parent.glob("*.py") if own.is_file() else ())}
        return digest_of(self.label, sorted(fingerprint(file) for file in files if file.is_file()))

    @cached_property
    def file_digest(self) -> str:
        """Of its own file alone."""
        file = getattr(self._module, "__file__", None)
        return fingerprint(Path(file))[:12] if file else ""

    @cached_property
    def _module(self) -> ModuleType:
        place = self.address.rpartition(":")[0]
        if place.endswith(".py") and not Path(place).is_file():
            raise InputError(f"There is no file {place} for the {self.purpose}. Check the path.")
        with _importing, blaming(f"Loading the {self.purpose} {self.address}"):
            if place.endswith(".py"):
                return _run_file(Path(place))
            with _importing_from([Path.cwd()]):
                return import_module(place)


def load_code(text: str, purpose: str) -> Code:
    if not is_code(text):
        raise InputError(f"{text!r} names no {purpose}. Write package.module:name or path/to/file.py:name.")
    code = Code(anchored_code(text), purpose)
    _ = code.target
    return code


def source_digest(function: Any) -> str:
    """Of a function's own text, or of its class's; empty where Python does not know it."""
    while isinstance(function, partial):
        function = function.func
    with suppress(OSError, TypeError, SyntaxError, TokenError):
        is_plain = inspect.isroutine(function) or inspect.isclass(function)
        return digest_of(inspect.getsource(function if is_plain else type(function)))[:12]
    return ""


@contextmanager
def blaming(action: str) -> Iterator[None]:
    """Word a failure in the user's code, with the line that it came from."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        libraries = (
            sysconfig.get_path("stdlib"),
            sysconfig.get_path("purelib"),
            str(Path(__file__).parents[1]),
            "<",
        )
        own = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(libraries)]
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        raise InputError(f"{action} failed{place}: {type(error).__name__}: {error}") from error


def _users_modules() -> dict[str, Path]:
    """The files of the loaded modules that are not installed."""
    installed = (*sysconfig.get_paths().values(), str(Path(__file__).parents[1]))
    files = {
        name: vars(m).get("__file__") for name, m in list(sys.modules.items()) if isinstance(m, ModuleType)
    }
    return {
        name: Path(file)
        for name, file in files.items()
        if isinstance(file, str)
        and os.path.isabs(file)
        and not (file.startswith(installed) or "-packages" in file)
    }


@contextmanager
def _importing_from(folders: Sequence[Path], above: Sequence[Path] = ()) -> Iterator[None]:
    """As a new `python file.py` would: what earlier code imported is dropped once it is edited, or if it
    has the name of another module in these folders or those `above`.
    """
    is_edited = any(not file.is_file() or fingerprint(file) != known for file, known in _imported.values())
    for name, (file, _) in list(_imported.items()):
        top, holder = name.partition(".")[0], _holder_of(name, [*folders, *above])
        if is_edited or (holder and not file.with_suffix("").is_relative_to(holder / top)):
            del _imported[name]
            sys.modules.pop(name, None)
            sys.modules.pop(top, None)
    before, added = set(sys.modules), list(map(str, folders))
    sys.path[:0] = added
    invalidate_caches()
    try:
        # Python's bytecode cache misses an edit of the same size within the same second.
        with changed(sys, "dont_write_bytecode", True):
            yield
    finally:
        for entry in added:
            with suppress(ValueError):
                sys.path.remove(entry)
        new = {name: file for name, file in _users_modules().items() if name not in before}
        new = {name: file for name, file in new.items() if file.suffix == ".py" and file.is_file()}
        _imported.update({name: (file, fingerprint(file)) for name, file in new.items()})


def _holder_of(module: str, folders: Iterable[Path]) -> Path | None:
    top = module.partition(".")[0]
    return next((one for one in folders if (one / top).is_dir() or (one / f"{top}.py").is_file()), None)


def _run_file(path: Path) -> ModuleType:
    """It may import its neighbours, by name or with a dot, and from the top of its repository."""
    package = [one.name for one in takewhile(lambda f: (f / "__init__.py").exists(), path.parents)][::-1]
    folders = [path.parents[len(package)], path.parent, Path.cwd()]
    # Anyone can write to a folder such as /tmp, so nothing is imported from there unasked.
    above = list(takewhile(lambda f: not f.stat().st_mode & stat.S_ISVTX, path.parents))[:_LEVELS_ABOVE]
    while True:
        try:
            with _importing_from(folders, above):
                module = ModuleType(f"rsbench_user_{digest_of(str(path))[:12]}")
                module.__file__, module.__package__ = str(path), ".".join(package) or _package_for(path)
                sys.modules[module.__name__] = module
                exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
                return module
        except ModuleNotFoundError as error:
            if (top := _holder_of(error.name or "?", (one for one in above if one not in folders))) is None:
                raise
            folders.insert(0, top)


def _package_for(path: Path) -> str:
    """Stands in for the `__init__.py` files that its folder and those above lack."""
    name = f"rsbench_folder_{digest_of(str(path.parent))[:12]}"
    for depth, folder in enumerate(list(path.parents)[:_LEVELS_ABOVE][::-1]):
        name += ".inner" if depth else ""
        sys.modules[name] = package = ModuleType(name)
        package.__path__ = [str(folder)]
    return name
