"""Errors whose message is written for the user."""


class InputError(ValueError):
    """A file, setting or request cannot be used. The message says where and why."""


class DeviceError(Exception):
    """A device is absent, silent or talks nonsense. The message says what was found and what was expected."""
