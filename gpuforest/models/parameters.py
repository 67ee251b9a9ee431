"""An estimator's keywords: made from the settings that its method takes, with scikit-learn's habits."""

import inspect
import textwrap
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar

from typing_extensions import Self

from gpuforest.backends import check_device
from gpuforest.backends.base import Backend
from gpuforest.core.errors import InputError
from gpuforest.training.settings import DECLARATIONS, Settings

_POSITIONAL = "n_estimators", "max_depth"
_DEVICE_HELP = {
    "device": 'Where to run: "auto", "cuda", "cpu" or "numpy". All give the same model and labels.',
    "threads": "How many threads to use. By default, one for each core.",
}


def _explain(name: str) -> str:
    text = _DEVICE_HELP.get(name) or DECLARATIONS[name].help
    return textwrap.fill(f"{name}: {text}", 100, initial_indent=" " * 4, subsequent_indent=" " * 8)


@dataclass(eq=False, repr=False, kw_only=True)
class Parameters:
    """Each subclass becomes a dataclass, with a field for each setting that it `takes`."""

    takes: ClassVar[tuple[str, ...]] = ()
    defaults: ClassVar[dict[str, Any]] = {}  # where the method's differ from those of `Settings`

    device: str | Backend = "auto"
    threads: int | None = None

    if TYPE_CHECKING:

        def __init__(self, *args: Any, **settings: Any) -> None: ...

    def __init_subclass__(cls) -> None:
        annotations = inspect.get_annotations(cls)
        for each in fields(Settings):
            if each.name in cls.takes:
                may_be_text = DECLARATIONS[each.name].values.typed_as is str
                annotations[each.name] = each.type | str if may_be_text else each.type
                default = cls.defaults.get(each.name, each.default)
                setattr(cls, each.name, field(default=default, kw_only=each.name not in _POSITIONAL))
        cls.__annotations__ = annotations
        if cls.takes:
            explained = "\n".join(map(_explain, (*cls.takes, *_DEVICE_HELP)))
            note = "A default of None means no limit, or a value that is chosen from the data."
            cls.__doc__ = f"{inspect.cleandoc(cls.__doc__ or '')}\n\n{note}\n\nArgs:\n{explained}"
        dataclass(eq=False, repr=False)(cls)

    def __post_init__(self) -> None:
        check_device(self.device, self.threads)
        vars(self).update(self.checked_settings().to_dict(self.takes))

    def checked_settings(self) -> Settings:
        """The attributes as they are now. A method adds here any rules of its own."""
        return Settings(**self.defaults | {name: getattr(self, name) for name in self.takes})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's keywords. With `deep`, also those of a model among them, as `last__max_depth`."""
        params = {each.name: getattr(self, each.name) for each in fields(self)}
        for name, value in list(params.items()):
            if deep and isinstance(value, Parameters):
                params |= {f"{name}__{inner}": each for inner, each in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change keywords for the next `fit`, and return this model. If one is refused, none changes."""
        changed = self.get_params(deep=False)
        for key in sorted(params, key=len):  # a model is replaced before its own keywords are set
            name, _, inner = key.partition("__")
            if name not in changed or (inner and not isinstance(changed[name], Parameters)):
                known = ", ".join(self.get_params())
                raise InputError(f"{type(self).__name__} has no parameter {key!r}; choose from {known}")
            if not inner:
                changed[name] = params[key]
        for name in {key.partition("__")[0] for key in params if "__" in key}:
            own = {
                key[len(name) + 2 :]: value for key, value in params.items() if key.startswith(f"{name}__")
            }
            changed[name] = replace(changed[name]).set_params(**own)
        checked = replace(self, **changed)
        for name in {key.partition("__")[0] for key in params}:
            setattr(self, name, getattr(checked, name))
        return self

    def __sklearn_clone__(self) -> Self:
        return replace(self)

    def __repr__(self) -> str:
        """The call that makes this model, without the keywords that have their defaults."""
        shown = (each for each in fields(self) if each.repr)
        changed = (e for e in shown if e.default is MISSING or getattr(self, e.name) != e.default)
        keywords = [f"{each.name}={getattr(self, each.name)!r}" for each in changed]
        keywords.sort(key=lambda keyword: keyword.startswith(tuple(_DEVICE_HELP)))
        return f"{type(self).__name__}({', '.join(keywords)})"
