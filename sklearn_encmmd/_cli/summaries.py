"""Each period's digest, stored in the history's folder so that its file is read only once."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import narwhals as nw
import numpy as np
import pyarrow as pa

from .. import __version__
from .._data.datasets import RawTable
from .._data.images import visible_files
from .._history.digest import Digest
from .._notes import note
from .._writing import replacing
from .source import FLAGS, Source

_CHECKSUM = hashlib.sha256().digest_size


@dataclass
class Summaries:
    """A summary is a checksum and then an Arrow stream.

    The checksum covers the stream and all that it was made from: the files' sizes and times,
    the flags and the release. So one comparison finds a stale summary and a damaged one.
    """

    history: Source
    kinds: Sequence[tuple[str, str]]
    failure: OSError | None = None

    @property
    def folder(self) -> Path:
        return self.history.path / ".encmmd"

    def fetch(self, period: Source, read: Callable[[Source], Digest]) -> Digest:
        path, origin = self._place(period.path), self._origin(period)
        with suppress(OSError):
            stored = path.read_bytes()
            if (
                stored[:_CHECKSUM]
                == hashlib.sha256(origin + stored[_CHECKSUM:]).digest()
            ):
                return _loaded(stored[_CHECKSUM:], period)
        stream = _dumped(read(period))
        try:
            # Summaries hold rows, which must not reach anyone who cannot read the files.
            self.folder.mkdir(0o700, exist_ok=True)
            if path.is_symlink():
                path.unlink()
            with replacing(path) as file:
                file.write(hashlib.sha256(origin + stream).digest() + stream)
        except OSError as error:
            self.failure = error
        return _loaded(stream, period)

    def finish(self) -> None:
        """Delete the summaries of files that are gone, as they hold those files' rows."""
        paths = (p for f in visible_files(self.history.path) for p in (f, *f.parents))
        current = {self._place(p) for p in paths if p.is_relative_to(self.history.path)}
        with suppress(OSError):
            for path in set(self.folder.glob("*.summary")) - current:
                path.unlink()
        if self.failure:
            note(
                "summaries",
                f"Summaries cannot be kept in {self.folder} ({self.failure.strerror}), so "
                "every run reads all the files.",
            )

    def _place(self, period: Path) -> Path:
        name = bytes(period.relative_to(self.history.path))
        return self.folder / f"{hashlib.sha256(name).hexdigest()[:32]}.summary"

    def _origin(self, period: Source) -> bytes:
        files = visible_files(period.path) if period.path.is_dir() else [period.path]
        # A copy can keep a file's time of modification, but never its time of change.
        states = [
            (str(f.relative_to(period.path)), s.st_size, s.st_mtime_ns, s.st_ctime_ns)
            for f in files
            for s in [f.stat()]
        ]
        flags = [getattr(period, flag) for flag in FLAGS]
        return json.dumps([__version__, flags, self.kinds, states]).encode()


def _dumped(digest: Digest) -> bytes:
    assert isinstance(digest.rows, RawTable)
    counts = json.dumps([digest.sizes[0], digest.n_random])
    table = digest.rows.frame.to_arrow().replace_schema_metadata({"counts": counts})
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write(table)
    return bytes(sink.getvalue())


def _loaded(stream: bytes, period: Source) -> Digest:
    table = pa.ipc.open_stream(stream).read_all()
    size, n_random = json.loads(table.schema.metadata[b"counts"])
    stated = tuple(filter(None, (period.decimal, period.dates)))
    rows = RawTable(str(period), nw.from_native(table), stated=stated)
    return Digest([size], rows, np.zeros(len(table), int), n_random)
