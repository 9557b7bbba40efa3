"""Old messages as a data folder, so that training reads what the live mapping gives."""

import asyncio
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from aiokafka import TopicPartition, errors
from xopen import xopen

from wagonwatch.adapters.settings import Settings
from wagonwatch.core.config.files import TABLES
from wagonwatch.core.errors import UserError
from wagonwatch.ingest.clusters import SourceTopic, find_topic
from wagonwatch.ingest.config import Source
from wagonwatch.ingest.message import MAX_BYTES, Message
from wagonwatch.ingest.translator import Translator, encode_event

_LINE_SUFFIXES = {".jsonl", ".ndjson"}
_CAUSES_SHOWN = 5
_SILENCE_MS = 30_000


class FolderWriter:
    def __init__(self, scratch: Path, files: ExitStack) -> None:
        self.counts: Counter[str] = Counter()
        self.refused = 0
        self.causes: list[str] = []
        self._files: dict[str, IO[bytes]] = {
            table: files.enter_context((scratch / table).open("wb")) for table in TABLES
        }

    def add(self, translator: Translator, place: str, message: Any) -> None:
        events, refusal = translator.translate_now(message)
        for table, event in events:
            self._files[table].write(encode_event(event) + b"\n")
            self.counts[table] += 1
        if refusal:
            self.refused += 1
            if len(self.causes) < _CAUSES_SHOWN:
                self.causes.append(f"{place}: {refusal.cause}")


async def write_folder(
    sources: dict[str, Source], saved: list[tuple[str, Path]], settings: Settings, out: Path, skip_bad: bool
) -> FolderWriter:
    """From the `saved` files of each named source or, if there are none, from all that the topics hold."""
    if not saved and not any(source.topic for source in sources.values()):
        raise UserError("No source has a topic to read. Give saved messages with --from NAME PATH.")
    out.mkdir(parents=True, exist_ok=True)
    used = {name for name, _ in saved} or {name for name, source in sources.items() if source.topic}
    _check_free(out, {part.table for name in used for part in sources[name].all_parts})
    translators = {name: Translator(name, source) for name, source in sources.items() if name in used}
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as scratch:
        with ExitStack() as files:
            writer = FolderWriter(Path(scratch), files)
            for name, path in saved:
                for place, message in _saved_messages(path):
                    writer.add(translators[name], place, message)
            for name, translator in {} if saved else translators.items():
                topic = await asyncio.to_thread(find_topic, name, translator.source, settings)
                async for place, record in _kept_records(topic):
                    writer.add(translator, place, record)
        if writer.refused and not skip_bad:
            raise UserError(
                "\n  ".join([f"{writer.refused:,} messages cannot be mapped:", *writer.causes])
                + "\nMend the mapping, or add --skip-bad to leave them out."
            )
        for table in writer.counts:
            Path(scratch, table).rename(out / f"{table}.jsonl")
    return writer


def _check_free(out: Path, tables: set[str]) -> None:
    for path in out.iterdir():
        if path.name.lower().partition(".")[0] in tables:
            raise UserError(f"{path} is in the way. Move it, or choose another --out.")


def _saved_messages(path: Path) -> Iterator[tuple[str, Message]]:
    """Hidden files and folders are left out."""
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    for file in filter(Path.is_file, found):
        if any(name.startswith(".") for name in file.relative_to(path).parts):
            continue
        try:
            yield from _messages_in(file)
        except Exception as error:  # The errors of the compression libraries have no common class.
            raise UserError(f"Cannot read {file}: {str(error).rstrip('.')}.") from None


def _messages_in(file: Path) -> Iterator[tuple[str, Message]]:
    """Each file is one message, or in JSON Lines each line is."""
    with xopen(file, "rb", threads=0) as stream:
        if not _LINE_SUFFIXES.intersection(file.suffixes):
            # Enough of it to tell that it is too large.
            yield str(file), Message(stream.read(MAX_BYTES + 1))
            return
        for number, line in enumerate(stream, 1):
            yield f"{file}, line {number}", Message(line.strip())


async def _kept_records(topic: SourceTopic) -> AsyncIterator[tuple[str, Any]]:
    """All that the topic holds now. No group's offsets move."""
    try:
        async with topic.consumer(auto_offset_reset="earliest", fetch_max_wait_ms=100) as consumer:
            for number in range(topic.partitions):
                partition = TopicPartition(topic.name, number)
                consumer.assign([partition])
                end = (await consumer.end_offsets([partition]))[partition]
                silent_ms = 0
                while await consumer.position(partition) < end:
                    records = (await consumer.getmany(timeout_ms=100)).get(partition, [])
                    silent_ms = 0 if records else silent_ms + 100
                    if silent_ms > _SILENCE_MS:
                        raise errors.KafkaTimeoutError
                    for record in records:
                        yield f"{topic.name}:{number}:{record.offset}", record
    except errors.KafkaError as error:
        raise UserError(
            f"Kafka at {topic.cluster.kafka} failed while reading {topic.name}: {error}"
        ) from None
