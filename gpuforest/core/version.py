"""The release that this is. It rises with each one, and CHANGELOG.md says what each changed."""

__version__ = "0.3.0"
