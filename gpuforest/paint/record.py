"""What a project remembers from run to run, besides being a dataset."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from gpuforest.core.errors import InputError

RECORD_NAME = ".gpuforest-paint.json"


class Record(BaseModel, frozen=True):
    port: int | None = None  # a browser keeps unsent edits by port, so the next run asks for the same
    features: tuple[str, ...] = ()  # if the user has chosen them
    backbone: str | None = None
    # These two give a class's value, or None once another class has taken that.
    added: dict[str, int | None] = {}  # by the id of the edit that added it
    imported: dict[str, int | None] = {}  # by its name in a source
    turns: dict[str, int] = {}  # by source: the degrees that make its frames upright
    guessed: tuple[str, ...] = ()  # sources that gave no camera, and so may be given one later
    stamps: dict[str, str] = {}  # by frame: that of the source's file which it is known to be a copy of


def read_record(folder: Path) -> Record:
    path = folder / RECORD_NAME
    try:
        return Record.model_validate_json(path.read_bytes()) if path.is_file() else Record()
    except ValidationError as error:
        raise InputError(f"{path} is damaged; remove it, which loses no paint") from error
