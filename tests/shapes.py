"""Holds JSON to a TypedDict, key for key, and makes JSON that fits one."""

import functools
import types
import typing

_hints = functools.cache(typing.get_type_hints)


def mismatches(value, shape, at="report"):
    """A sentence for each place where `value` is not of the type `shape`."""
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if origin in (typing.Union, types.UnionType):
        tries = [list(mismatches(value, one, at)) for one in arguments]
        yield from tries[0] if all(tries) else ()
    elif origin is typing.Literal:
        if value not in arguments:
            yield f"{at} is {value!r}, and not one of {arguments}"
    elif type(value) is not (dict if typing.is_typeddict(shape) else origin or shape):
        yield f"{at} is {value!r:.40}, and not {shape}"
    elif origin is list:
        for item in value:
            yield from mismatches(item, arguments[0], f"{at}[]")
    elif origin is dict:
        for key, item in value.items():
            yield from mismatches(key, arguments[0], f"a key of {at}")
            yield from mismatches(item, arguments[1], f"{at}.{key}")
    elif typing.is_typeddict(shape):
        hints = _hints(shape)
        yield from (f"{at} lacks {key}" for key in shape.__required_keys__ - value.keys())
        yield from (f"{at}.{key} is not in the type" for key in value.keys() - hints.keys())
        for key in value.keys() & hints.keys():
            yield from mismatches(value[key], hints[key], f"{at}.{key}")


def blank(shape):
    """A flat TypedDict's keys, each with null, zero, false or empty text."""
    return {key: one() if isinstance(one, type) else None for key, one in _hints(shape).items()}


def assert_shape(value, shape):
    assert sorted(set(mismatches(value, shape))) == []
