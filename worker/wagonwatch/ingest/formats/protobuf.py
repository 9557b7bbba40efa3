"""Protobuf, read through descriptors that are built from the registry's schema."""

import base64
import importlib
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import UTC
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError

from wagonwatch.ingest.formats.registry import Schema
from wagonwatch.ingest.message import MAX_DEPTH, UnmappableError

_MAIN = "wagonwatch-main.proto"
_BUILT_IN = "google/protobuf/"
_COMPILE_SECONDS = 60


def protobuf_reader(schema: Schema) -> Callable[[bytes], Any]:
    try:
        file = _build(schema)
    except (TypeError, KeyError, ValueError, ImportError, OSError, subprocess.SubprocessError) as error:
        raise UnmappableError(f"Its Protobuf schema cannot be read: {str(error)[:200]}") from None
    classes: dict[tuple[int, ...], Any] = {}

    def read(body: bytes) -> Any:
        try:
            indexes, start = _message_indexes(body)
            if indexes not in classes:
                classes[indexes] = message_factory.GetMessageClass(_descriptor_at(file, indexes))
            return _as_document(classes[indexes].FromString(body[start:]))
        except (DecodeError, IndexError, ValueError, OverflowError, json_format.Error) as error:
            raise UnmappableError(f"It does not fit its Protobuf schema ({type(error).__name__})") from None

    return read


# From the registry's schema to descriptors


def _build(schema: Schema) -> Any:
    """A registry returns what was registered: `.proto` text, or a compiled descriptor in base64."""
    texts = {name: text for name, text in schema.references.items() if not name.startswith(_BUILT_IN)}
    texts[_MAIN] = schema.text
    files = {name: file for name, text in texts.items() if (file := _from_base64(name, text))}
    sources = {name: text for name, text in texts.items() if name not in files}
    if sources:
        files = _compile(sources, list(files.values())) | files
    pool = descriptor_pool.DescriptorPool()
    _add(pool, _MAIN, files, set())
    return pool.FindFileByName(_MAIN)


def _from_base64(name: str, text: str) -> Any:
    try:
        file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
    except (ValueError, DecodeError):
        return None
    file.name = name
    return file


def _compile(sources: dict[str, str], compiled: list[Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve() / "sources"
        for name, text in sources.items():
            path = (folder / name).resolve()
            if not path.is_relative_to(folder):
                raise ValueError(f"{name} is not a name for an import")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        given = folder.parent / "given"
        given.write_bytes(descriptor_pb2.FileDescriptorSet(file=compiled).SerializeToString())
        out = folder.parent / "out"
        command = [sys.executable, "-P", "-m", "grpc_tools.protoc", f"-I{folder}", "--include_imports"]
        command += [f"--descriptor_set_in={given}", f"--descriptor_set_out={out}"]
        command += [str(folder / name) for name in sources]
        done = subprocess.run(command, capture_output=True, text=True, timeout=_COMPILE_SECONDS, check=False)
        if done.returncode:
            raise ValueError(done.stderr.replace(f"{folder}/", "").strip())
        return {
            file.name: file for file in descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file
        }


def _add(pool: Any, name: str, files: dict[str, Any], added: set[str]) -> None:
    if name in added:
        return
    added.add(name)
    file = files[name] if name in files else _built_in(name)
    for dependency in file.dependency:
        _add(pool, dependency, files, added)
    pool.Add(file)


def _built_in(name: str) -> Any:
    """Such as `google/protobuf/timestamp.proto`, which is never registered."""
    stem = name.removeprefix(_BUILT_IN).removesuffix(".proto")
    if not name.startswith(_BUILT_IN) or not stem.isidentifier():
        raise ValueError(f"it imports {name}, which is not among its references")
    module = importlib.import_module(f"google.protobuf.{stem}_pb2")
    return descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)


# From bytes to a document


def _message_indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """Which message of the schema this is, and where it starts. A count of 0 stands for the first."""
    count, at = _varint(body, 0)
    if count > MAX_DEPTH:
        raise ValueError
    indexes = []
    for _ in range(count):
        index, at = _varint(body, at)
        indexes.append(index)
    return tuple(indexes) or (0,), at


def _varint(body: bytes, at: int) -> tuple[int, int]:
    """A zigzag number that is not negative, and the position after it."""
    number = 0
    for shift in range(0, 35, 7):
        byte = body[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80 and number % 2 == 0:
            return number >> 1, at
        if byte < 0x80:
            break
    raise ValueError


def _descriptor_at(file: Any, indexes: tuple[int, ...]) -> Any:
    # Only the file's own description keeps its messages in their declared order.
    declared = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb).message_type[indexes[0]]
    descriptor = file.message_types_by_name[declared.name]
    for index in indexes[1:]:
        declared = declared.nested_type[index]
        descriptor = descriptor.nested_types_by_name[declared.name]
    return descriptor


def _as_document(message: Any) -> Any:
    """Unlike Protobuf's own JSON form, it keeps zeros, and leaves 64-bit numbers as numbers."""
    descriptor = message.DESCRIPTOR
    if descriptor.full_name == "google.protobuf.Timestamp":
        return message.ToDatetime(UTC)
    if descriptor.file.name == "google/protobuf/wrappers.proto":
        return message.value
    if descriptor.file.name == "google/protobuf/struct.proto":
        return json_format.MessageToDict(message)
    document: dict[str, Any] = {}
    for field in descriptor.fields:
        if field.has_presence and not message.HasField(field.name):
            continue
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            inner = field.message_type.fields_by_name["value"]
            document[field.name] = {str(key): _as_value(inner, value[key]) for key in sorted(value)}
        elif field.is_repeated:
            document[field.name] = [_as_value(field, item) for item in value]
        else:
            document[field.name] = _as_value(field, value)
    return document


def _as_value(field: Any, value: Any) -> Any:
    if field.message_type:
        return _as_document(value)
    if field.enum_type and value in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[value].name
    return value
