"""What the library raises and warns about when its input, not its code, is at fault.

A message writes a keyword between backticks, as `max_depth` or `device='cpu'`. The command shows its flag.
"""


class InputError(ValueError):
    """A file, array or setting cannot be used. The message says what was found and what to do."""


class NotFittedError(InputError, AttributeError):
    """A model was used before it was trained. As in scikit-learn, `hasattr(model, "classes_")` is false."""


class DeviceError(RuntimeError):
    """The device that was asked for is not usable on this machine."""


class DeviceMemoryError(DeviceError):
    """A job does not fit a GPU's memory."""

    def __str__(self) -> str:
        return f"{self.args[0]}; lower `pixels`, or use `device='cpu'`"


class InputWarning(UserWarning):
    """The input was used, but under an assumption that may be wrong."""
