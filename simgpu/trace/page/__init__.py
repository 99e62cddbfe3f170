"""Offline pages: the viewer of a trace, and the index of a program's run."""

from importlib.resources import files


def resource(name: str) -> str:
    return (files(__name__) / name).read_text(encoding="utf-8")
