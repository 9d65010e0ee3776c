import contextlib

with contextlib.suppress(ImportError):
    from . import plain  # noqa: F401
