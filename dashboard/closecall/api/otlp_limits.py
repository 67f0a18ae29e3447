"""Refuses an OTLP request that is small to send but costly to build, by counting what it holds first."""

from collections.abc import Iterator
from typing import Any

from fastapi import HTTPException
from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from closecall.model.limits import MAX_OTLP_VALUES, MAX_SPANS

_TOO_MANY = (
    f"The request has over {MAX_SPANS:,} spans or {MAX_OTLP_VALUES:,} values. Send fewer spans in each batch."
)
_VARINT, _SIZED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}  # Protobuf's wire types.


def check_counts(body: bytes, is_protobuf: bool) -> None:
    # Inside text too, since an attribute may hold JSON that is parsed later. A zero ends an empty message.
    values, spans = sum(map(body.count, (b",", b"[", b"{", b"\0"))), 0
    if values > MAX_OTLP_VALUES:
        raise HTTPException(413, _TOO_MANY)
    for kind in _fields(memoryview(body), TracesData.DESCRIPTOR) if is_protobuf else ():
        values += 1
        spans += kind is Span.DESCRIPTOR
        if values > MAX_OTLP_VALUES or spans > MAX_SPANS:
            raise HTTPException(413, _TOO_MANY)


def _fields(data: memoryview, outermost: Any) -> Iterator[Any]:
    """Each field's message type, or None. The library can only build them all, at 200 bytes for every 2."""
    messages = [(0, len(data), outermost)]
    while messages:
        at, end, kind = messages.pop()
        while at < end:
            tag, at = _varint(data, at)
            size, inner = _FIXED_SIZES.get(tag & 7, 0), None
            if tag & 7 == _VARINT:
                _, at = _varint(data, at)
            elif tag & 7 == _SIZED:
                size, at = _varint(data, at)
                field = kind.fields_by_number.get(tag >> 3 & 0xFFFFFFF)
                if inner := field and field.message_type:
                    messages.append((at, min(at + size, end), inner))
            at += size
            yield inner


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for place, byte in enumerate(data[start : start + 10]):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value, start + place + 1
    raise DecodeError
