"""A directory's files as resources."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import msgspec
from flask import current_app

from ..wire.content import Link
from ..wire.files import EncodedPath, guess_mime_type

# For how long the later pages of a list are served without a look at the directories.
TRUSTED_SECONDS = 1
# Found in a file name that is not valid Unicode, and so can have no URI.
SURROGATE = r"[\ud800-\udfff]"


class Scan(msgspec.Struct):
    """The paths that a folder served when it was walked, in a stable order."""

    root: Path
    paths: list[str] = []
    # When each directory was last changed.
    changed: dict[str, int | None] = {}
    checked_at: float = 0
    # The paths that are left under each set of guards that a caller has met.
    readable: dict[object, list[str]] = {}

    def is_current(self) -> bool:
        """Whether no file has come or gone."""
        if time.monotonic() - self.checked_at > TRUSTED_SECONDS:
            if any(_changed(directory) != then for directory, then in self.changed.items()):
                return False
            self.checked_at = time.monotonic()
        return True


class Folder:
    """The files of one `folder()` call. `read` is their handler, and the object their `items`."""

    def __init__(
        self, uri_prefix: str, directory: str | os.PathLike[str], encoding: str | None
    ) -> None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"folder(): {encoding!r} is no text encoding. Use one such as 'cp1252'."
            ) from None
        self._directory, self._encoding = directory, encoding
        self.prefix = uri_prefix if uri_prefix.endswith(("/", ":")) else uri_prefix + "/"
        self.name = Path(directory).name or "files"
        self._scan = Scan(Path())

    def __call__(self) -> Iterator[Link]:
        scan = self.scan(again=True)
        return filter(None, (self.link(scan.root, path) for path in scan.paths))

    def read(self, path: str) -> Path | EncodedPath | None:
        """Return the file at `path`, or None if it is not served."""
        root = self._root()
        file = _safe_file(root, path) if _is_spelt_as_on_disk(root, path) else None
        return EncodedPath(file, self._encoding) if file and self._encoding else file

    def _root(self) -> Path:
        root = Path(current_app.root_path, self._directory).resolve()
        if not root.is_dir():
            raise NotADirectoryError(f"{root} is no directory. Correct the path given to folder().")
        return root

    def scan(self, again: bool) -> Scan:
        """Return the last walk of the folder, or a new one if it is out of date or `again`."""
        scan, root = self._scan, self._root()
        if again or scan.root != root or not scan.is_current():
            scan = self._scan = _walk(root)
        return scan

    def uri(self, path: str) -> str:
        """Return the URI of a path in the folder."""
        return self.prefix + quote(path)

    def link(self, root: Path, path: str) -> Link | None:
        """Return the link to a path that was walked, or None if the file has gone."""
        file = root / path
        try:
            size = file.stat().st_size
            mime_type = guess_mime_type(file.resolve() if file.is_symlink() else file)
        except OSError:
            return None
        return Link(self.uri(path), path, mime_type=mime_type, size=size)


def _changed(directory: str) -> int | None:
    try:
        return Path(directory).stat().st_mtime_ns
    except OSError:
        return None


def _walk(root: Path) -> Scan:
    scan, waiting = Scan(root), [(str(root), "")]
    while waiting:
        directory, start = waiting.pop()
        scan.changed[directory] = _changed(directory)
        try:
            with os.scandir(directory) as found:
                entries = sorted(found, key=lambda entry: entry.name)
        except OSError:
            continue
        folders = []
        for entry in entries:
            path = start + entry.name
            if entry.name.startswith(".") or re.search(SURROGATE, entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                # A junction on Windows is a link that passes for a directory.
                if Path(entry.path).resolve() == Path(entry.path):
                    folders.append((entry.path, path + "/"))
            elif _safe_file(root, path) if entry.is_symlink() else entry.is_file():
                scan.paths.append(path)
        waiting += reversed(folders)
    scan.checked_at = time.monotonic()
    return scan


def _is_spelt_as_on_disk(root: Path, path: str) -> bool:
    """Whether each name in `path` is one that its directory lists.

    Windows and macOS open a file under many spellings, and a guard on its URI knows only one.
    """
    try:
        # Not `Path`, which on Windows divides at a backslash too.
        for name in PurePosixPath(path).parts:
            if name not in os.listdir(root):
                return False
            root /= name
    except OSError:
        return False
    return True


def _safe_file(root: Path, path: str) -> Path | None:
    """Return the file at `path`, unless it or a link on the way is hidden or leaves `root`."""
    try:
        file = (root / path).resolve(strict=True)
        parts = (*Path(path).parts, *file.relative_to(root).parts)
    except (OSError, RuntimeError, ValueError):
        return None
    return file if file.is_file() and not any(part.startswith(".") for part in parts) else None
