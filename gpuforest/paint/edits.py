"""The changes that the page may ask for, as it sends them."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from gpuforest.core.limits import MAX_SIDE_PX, NO_LABEL

_Coordinate = Annotated[float, Field(ge=-4 * MAX_SIDE_PX, le=4 * MAX_SIDE_PX)]
_Point = tuple[_Coordinate, _Coordinate]
_Value = Annotated[int, Field(ge=0, lt=NO_LABEL)]
_Name = Annotated[str, Field(max_length=80)]


class _Edit(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    id: _Name  # an edit that is sent again, because its answer was lost, is not made again
    tab: _Name  # whose history it joins


class Stroke(_Edit):
    kind: Literal["stroke"]
    frame: str
    value: _Value | None  # None erases
    points: Annotated[list[_Point], Field(min_length=1, max_length=20_000)]
    radius: Annotated[float, Field(ge=0.5, le=500)]


class Fill(_Edit):
    kind: Literal["fill"]
    frame: str
    value: _Value
    point: _Point
    reach: Annotated[float, Field(ge=0, le=1)]


class WholeFrame(_Edit):
    kind: Literal["accept", "clear"]
    frame: str


class AddClass(_Edit):
    kind: Literal["add class"]
    name: _Name | None = None


class ChangeClass(_Edit):
    kind: Literal["change class"]
    value: _Value
    name: _Name | None = None
    colour: Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")] | None = None


class RemoveClass(_Edit):
    kind: Literal["remove class"]
    value: _Value


class Command(_Edit):
    kind: Literal["undo", "redo", "capture", "train"]


Edit = Stroke | Fill | WholeFrame | AddClass | ChangeClass | RemoveClass | Command

parse_edit = TypeAdapter[Edit](Annotated[Edit, Field(discriminator="kind")]).validate_json
