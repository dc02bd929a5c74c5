"""Turn each .fbs under schema/ into the Python tables that the readers and writers follow.

Only the part of the FlatBuffers language that our schemas use is understood, so that regenerating
needs no flatc.
"""

import re
import sys
from os.path import relpath
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FIELD = re.compile(r"(\w+)\s*:\s*(\[?\w+\]?)\s*(?:=\s*([-\w]+))?[^;]*;")


def declarations(keyword: str, source: str) -> list[tuple[str, str]]:
    return re.findall(rf"\b{keyword}\s+(\w+)[^{{]*\{{(.*?)\}}", source, re.DOTALL)


def enumerators(body: str, first: int) -> dict[int, str]:
    names, value = {}, first
    for name, explicit in re.findall(r"(\w+)(?:\s*=\s*(\d+))?", body):
        value = int(explicit) if explicit else value
        names[value] = name
        value += 1
    return names


def slots(body: str, unions: set[str]) -> list[tuple[str, str, int]]:
    """(name, type, default) in slot order. A union takes two slots: its tag, then its table."""
    fields = []
    for name, kind, default in FIELD.findall(body):
        if kind in unions:
            fields.append((f"{name}_type", f"{kind}Tag", 0))
        fields.append((name, kind, int({"true": "1", "false": "0", "": "0"}.get(default, default))))
    return fields


def render(schema: Path) -> str:
    source = re.sub(r"//.*", "", schema.read_text(encoding="utf-8"))
    unions = dict(declarations("union", source))
    enums = {name: enumerators(body, 0) for name, body in declarations("enum", source)}
    enums |= {f"{name}Tag": enumerators(f"NONE, {body}", 0) for name, body in unions.items()}
    tables = {name: slots(body, set(unions)) for name, body in declarations("table", source)}
    lines = [
        f"# Generated from {Path(relpath(schema, ROOT)).as_posix()} by `make schema`. Do not edit.",
        "from tosa_ref.formats.schema import Schema",
        "",
        "SCHEMA = Schema(",
        f"    root={re.findall(r'root_type +([A-Za-z]+)', source)[0]!r},",
        f"    unions={tuple(unions)!r},",
        "    enums={",
        *(f"        {name!r}: {values!r}," for name, values in enums.items()),
        "    },",
        "    tables={",
        *(f"        {name!r}: {tuple(fields)!r}," for name, fields in tables.items()),
        "    },",
        ")",
    ]
    return "\n".join(lines) + "\n"


def generated_files() -> dict[Path, str]:
    formats = ROOT / "reference_model/tosa_ref/formats"
    return {
        formats / path.relative_to(ROOT / "schema").with_name(f"{path.stem}_generated.py"): render(
            path
        )
        for path in sorted((ROOT / "schema").rglob("*.fbs"))
    }


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
        print(path.relative_to(ROOT), file=sys.stderr)
