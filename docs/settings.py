"""Rewrite the tables of `settings.md` and `plan.md` from the models' own descriptions."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from livelineage.acquisition.microscope.demo import Simulation
from livelineage.config import ConfigFile
from livelineage.control import plan
from livelineage.rules import events, rule

MARKER = "<!-- Generated from the source by `python docs/settings.py`. -->\n"
BOUNDS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}


class _Schema(GenerateJsonSchema):
    def callable_schema(self, schema: object) -> JsonSchemaValue:
        return {"type": "string"}


def section(heading: str, model: type[BaseModel]) -> Iterator[str]:
    """A model's description, and a table of those of its fields that have one."""
    schema = model.model_json_schema(schema_generator=_Schema)
    yield from (f"{heading}\n", f"{schema['description']}\n")
    described = {key: field for key, field in model.model_fields.items() if field.description}
    if not described:
        return
    yield from ("| Key | Default | Range | Meaning |", "|---|---|---|---|")
    for key, field in described.items():
        default = "unset" if field.default is None else "required"
        if field.default is not None and not field.is_required():
            default = f"`{json.dumps(field.default)}`"
        limits = schema["properties"][key].get("anyOf", [schema["properties"][key]])[0]
        allowed = [f"{sign} {limits[name]:g}" for name, sign in BOUNDS.items() if name in limits]
        allowed += [f'`"{choice}"`' for choice in limits.get("enum", ())]
        meaning = " ".join(str(field.description).split())
        yield f"| `{key}` | {default} | {', '.join(allowed)} | {meaning} |"
    yield ""


def _settings() -> Iterator[str]:
    for table, values in ConfigFile():
        yield from section(f"## `[{table}]`", type(values))


def _plan() -> Iterator[str]:
    yield from section("## Top level", plan.Plan)
    tables: dict[str, type[BaseModel]] = {
        "[microscope]": plan.Microscope,
        "[waiting]": plan.Waiting,
        "[stack]": plan.Stack,
        "[[channels]]": plan.Channel,
        "[[positions]]": plan.Position,
        "[stage]": plan.StageLimits,
        "[simulation]": Simulation,
        "[[rules]]": rule.Rule,
    }
    for table, model in tables.items():
        yield from section(f"## `{table}`", model)
    for tag, kinds in (("event", rule.AnyEvent), ("action", rule.AnyAction)):
        yield f"## {tag.title()}s\n"
        for kind in get_args(kinds):
            if kind is not events.Custom:
                yield from section(f'### `{tag} = "{kind.model_fields[tag].default}"`', kind)


PAGES = {"settings.md": _settings, "plan.md": _plan}


def render(page: str) -> str:
    """A page, with its introduction as it stands."""
    text = Path(__file__).with_name(page).read_text(encoding="utf-8")
    return "\n".join([text.partition(MARKER)[0] + MARKER, *PAGES[page]()])


if __name__ == "__main__":
    for name in PAGES:
        Path(__file__).with_name(name).write_text(render(name), encoding="utf-8")
