"""Listing, removing and replacing folders."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wordprobe.errors import WordprobeError

# What file managers leave in any folder that they show. `.dvcignore` has the same patterns.
LITTER = (".DS_Store", "._*", "Thumbs.db", "desktop.ini")


def is_litter(path: Path) -> bool:
    return any(map(path.match, LITTER))


def files_in(folder: Path) -> list[str]:
    """The files at any depth, by their paths from `folder`, sorted as DVC sorts them."""
    files = (path for path in folder.rglob("*") if path.is_file() and not is_litter(path))
    return sorted(path.relative_to(folder).as_posix() for path in files)


def remove(path: Path) -> None:
    """Remove a file, a link or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        for child in path.iterdir():
            remove(child)
        path.rmdir()
        return
    try:
        path.unlink(missing_ok=True)
    except PermissionError:  # Windows removes no read-only file, and DVC makes its outputs so
        path.chmod(path.stat().st_mode | stat.S_IWRITE)
        path.unlink()


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `folder` whole if the block ends well.

    If `folder` is a link, the link stays, and what it points to is replaced.
    """
    folder = folder.resolve()
    new, old = _beside(folder)
    finish_replacing(folder)
    new.mkdir(parents=True)
    try:
        yield new
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        finish_replacing(folder)


def finish_replacing(folder: Path) -> None:
    """Clear up after `replacing`. If it was killed between its two renames, go back."""
    folder = folder.resolve()
    new, old = _beside(folder)
    if old.exists() and new.exists():
        if folder.exists():
            raise WordprobeError(
                f"A run was killed while it replaced {folder}, whose files are in {old}. Keep one "
                "of the two under the first name, and remove the other."
            )
        old.rename(folder)
    remove(new)
    remove(old)


def _beside(folder: Path) -> tuple[Path, Path]:
    return (
        folder.with_name(f".{folder.name}.wordprobe-new"),
        folder.with_name(f".{folder.name}.wordprobe-old"),
    )
