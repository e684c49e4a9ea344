"""Files as the parts of a request."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

Content = bytes | os.PathLike[str] | IO[bytes]


@dataclass(frozen=True)
class File:
    """Content with a name and a media type of your choice, which a blob keeps."""

    content: Content
    name: str | None = None
    media_type: str | None = None


Files = Mapping[str, Content | File]


def parts(files: Files, opened: ExitStack) -> list[tuple[str, Any]]:
    """Returns parts that httpx can send any number of times: it rewinds a file for each."""
    if not isinstance(files, Mapping):
        raise TypeError("files names the field of each file, as in {'scan': Path('a.pdf')}")
    return [(field, _part(field, f if isinstance(f, File) else File(f), opened)) for field, f in files.items()]


def _part(field: str, file: File, opened: ExitStack) -> tuple[str | None, bytes | IO[bytes], str | None]:
    content = file.content
    if isinstance(content, bytes):
        return file.name, content, file.media_type
    if isinstance(content, os.PathLike):
        content = opened.enter_context(Path(content).open("rb"))  # noqa: SIM115
    if not hasattr(content, "seekable"):  # text, which might be a path or the content
        raise TypeError(f"the file for {field} is a {type(content).__name__}: give a Path, bytes or a binary file")
    if not content.seekable():
        raise ValueError(f"the file for {field} cannot be rewound, so it could not be sent again: read it first")
    path = getattr(content, "name", None)
    return file.name or (Path(path).name if isinstance(path, str) else None), content, file.media_type
