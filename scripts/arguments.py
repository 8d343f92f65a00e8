"""Argument types that the drivers share."""

from argparse import ArgumentTypeError
from pathlib import Path


def positive(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError(f"{text} is not at least 1")
    return int(text)


def not_negative(text: str) -> int:
    if int(text) < 0:
        raise ArgumentTypeError(f"{text} is negative")
    return int(text)


def positives(text: str) -> list[int]:
    """A list with commas or spaces between its numbers."""
    if not (numbers := [positive(word) for word in text.replace(",", " ").split()]):
        raise ArgumentTypeError("give at least one number")
    return numbers


def assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def library(text: str) -> Path:
    if not Path(text).is_file():
        raise ArgumentTypeError(f"no such library: {text}")
    return Path(text).resolve()
