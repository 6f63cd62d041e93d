"""What a test knows of its reference: its form, how it becomes numbers, and its rows."""

import numpy as np

from ..._data.kinds import ColumnType, key
from ..._data.schema import ImageLayout, Schema
from ..._encoders.fingerprints import Fingerprints
from ..._encoders.pixels import PictureEncoding
from ..._encoders.representations import (
    AsNumbers,
    ByTransformer,
    ModelInputs,
    Representation,
)
from ..._encoders.tables import LevelCode, NumberCode, TableEncoding
from ..._encoders.text import TextCode, Vocabulary
from ..._notes import Note
from ..._run.diagnostics import Scale
from ..._run.learning import Memory
from . import Record, pick


def describe_data(memory: Memory) -> Record:
    return describe_schema(memory.schema) | {
        "numbers": _describe_numbers(memory.representation),
        "scale": pick(memory.scale, "size spread"),
        "fingerprints": describe_fingerprints(memory.fingerprints),
        "notes": [pick(note, "code message columns") for note in memory.notes],
    }


def restore_data(record: Record) -> Memory:
    return Memory(
        restore_schema(record),
        _restore_numbers(record["numbers"]),
        Scale(**record["scale"]),
        Fingerprints(**record["fingerprints"]) if record["fingerprints"] else None,
        tuple(Note(**note) for note in record["notes"]),
    )


def describe_schema(schema: Schema) -> Record:
    return pick(schema, "labels row_shape") | {"image": describe_image(schema.layout)}


def restore_schema(record: Record) -> Schema:
    return Schema(record["labels"], record["row_shape"], restore_image(record["image"]))


def describe_image(layout: ImageLayout | None) -> Record | None:
    return pick(layout, "channels height width channels_last") if layout else None


def restore_image(record: Record | None) -> ImageLayout | None:
    return ImageLayout(**record) if record else None


def describe_fingerprints(prints: Fingerprints | None) -> Record | None:
    names = "origin scale projection prints radius epsilon classes n_rows"
    return pick(prints, names) if prints else None


def _describe_numbers(representation: Representation) -> Record:
    match representation:
        case AsNumbers():
            return {"from": "numbers"}
        case ByTransformer(transformer=transformer):
            return {"from": "transformer", "transformer": transformer}
        case ModelInputs(encoder=model):
            return {"from": "preprocessing", "model": model}
        case PictureEncoding():
            return {
                "from": "pixels",
                "size": pick(representation, "channels height width"),
            }
        case TableEncoding(names=names, rescaled=rescaled):
            columns = [_describe_column(representation, i) for i in range(len(names))]
            return {"from": "table", "columns": columns, "rescaled": rescaled}
    raise TypeError(f"a test that reads rows with a {type(representation).__name__}")


def _restore_numbers(record: Record) -> Representation:
    match record["from"]:
        case "numbers":
            return AsNumbers()
        case "transformer":
            return ByTransformer(record["transformer"])
        case "preprocessing":
            return ModelInputs(record["model"])
        case "pixels":
            return PictureEncoding(**record["size"])
        case "table":
            return _restore_table(record["columns"], record["rescaled"])
    raise KeyError(record["from"])


def _describe_column(table: TableEncoding, place: int) -> Record:
    column: Record = {
        "name": table.names[place],
        "reading": pick(table.types[place], "kind levels origin prefix unit"),
    }
    if isinstance(code := table.codes[place], LevelCode):
        column["indicators"] = pick(code, "missing others")
    else:
        column["number"] = pick(code, "median origin unit flag")
    if text := table.topics.get(place):
        column["vocabularies"] = [
            pick(v, "unit terms rates") for v in text.vocabularies
        ]
        column["topics"] = text.axes
    return column


def _restore_table(columns: list[Record], rescaled: bool) -> TableEncoding:
    codes: list[NumberCode | LevelCode] = []
    topics = {}
    for place, column in enumerate(columns):
        if "indicators" in column:
            keys = np.array([key(level) for level in column["reading"]["levels"]])
            codes.append(LevelCode(keys, **column["indicators"]))
        else:
            codes.append(NumberCode(**column["number"]))
        if "topics" in column:
            vocabularies = [Vocabulary(**terms) for terms in column["vocabularies"]]
            topics[place] = TextCode(vocabularies, column["topics"])
    names = [column["name"] for column in columns]
    types = [ColumnType(**column["reading"]) for column in columns]
    return TableEncoding(names, types, codes, rescaled, topics)
