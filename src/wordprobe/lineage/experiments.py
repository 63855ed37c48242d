"""Files of other DVC experiments."""

from pathlib import Path

from wordprobe.errors import WordprobeError


def read_from_experiment(name: str, path: Path) -> bytes:
    import dvc.api

    try:
        return bytes(dvc.api.read(path.as_posix(), rev=name, mode="rb"))
    except Exception as error:  # DVC, git and the file system share no base class
        raise WordprobeError(
            f"'{name}' is no folder, and no DVC experiment or commit that holds {path}. "
            "`dvc exp list` names the experiments."
        ) from error
