"""The one error that bad input raises."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names it and the cause."""
