"""The changes that the page may ask for, as it sends them.

The page may send its last edit again after a restart, so making one twice in a row must do no harm.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from gpuforest.core.limits import MAX_SIDE_PX, NO_LABEL

_Coordinate = Annotated[float, Field(ge=-4 * MAX_SIDE_PX, le=4 * MAX_SIDE_PX)]
_Point = tuple[_Coordinate, _Coordinate]
_Name = Annotated[str, Field(max_length=80)]
_Colour = Annotated[str, Field(pattern="^#[0-9a-fA-F]{6}$")]
# A class's value; or the id of the edit that added it, since the page does not wait to learn the value.
_Value = Annotated[int, Field(ge=0, lt=NO_LABEL)] | _Name


class _Edit(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    id: _Name  # an edit that is sent again, because its answer was lost, is not made again
    tab: _Name  # whose history it joins


class FrameEdit(_Edit):
    frame: str
    digest: int | None = None  # of the frame that the page showed, since another source may use its name


class Stroke(FrameEdit):
    kind: Literal["stroke"]
    value: _Value | None  # None erases
    points: Annotated[list[_Point], Field(min_length=1, max_length=20_000)]
    radius: Annotated[float, Field(ge=0.5, le=500)]


class Fill(FrameEdit):
    kind: Literal["fill"]
    value: _Value
    point: _Point
    reach: Annotated[float, Field(ge=0, le=1)]


class WholeFrame(FrameEdit):
    kind: Literal["accept", "clear"]


class AddClass(_Edit):
    kind: Literal["add class"]
    name: _Name | None = None  # these two are wishes, which give way if another class has them
    colour: _Colour | None = None


class ChangeClass(_Edit):
    kind: Literal["change class"]
    value: _Value
    name: _Name | None = None
    colour: _Colour | None = None


class RemoveClass(_Edit):
    kind: Literal["remove class"]
    value: _Value


class ChooseFeatures(_Edit):
    kind: Literal["choose features"]
    features: Annotated[list[_Name], Field(min_length=1)]


class Command(_Edit):
    kind: Literal["undo", "redo", "capture", "train"]


Edit = Stroke | Fill | WholeFrame | AddClass | ChangeClass | RemoveClass | ChooseFeatures | Command

parse_edit = TypeAdapter[Edit](Annotated[Edit, Field(discriminator="kind")]).validate_json
