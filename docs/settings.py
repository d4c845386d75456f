"""Rewrite the tables of `settings.md` from the settings' own descriptions."""

import json
from pathlib import Path

from livelineage.config import ConfigFile

PAGE = Path(__file__).with_suffix(".md")
MARKER = "<!-- Generated from the source by `python docs/settings.py`. -->\n"
BOUNDS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}


def render() -> str:
    """The page, with its introduction as it stands."""
    lines = [PAGE.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER]
    for table, section in ConfigFile():
        schema = section.model_json_schema()
        lines += [f"## `[{table}]`\n", f"{schema['description']}\n"]
        lines += ["| Key | Default | Range | Meaning |", "|---|---|---|---|"]
        for key, field in schema["properties"].items():
            value, limits = getattr(section, key), field.get("anyOf", [field])[0]
            default = "unset" if value is None else f"`{json.dumps(value)}`"
            allowed = [f"{sign} {limits[name]}" for name, sign in BOUNDS.items() if name in limits]
            meaning = " ".join(field["description"].split())
            lines.append(f"| `{key}` | {default} | {', '.join(allowed)} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
