"""An event and an action, with the bounds on how often they meet."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, field_validator

from livelineage.rules import actions, events
from livelineage.rules.fields import NonNegative, Seconds, Table

AnyEvent = (
    events.DivisionImminent
    | events.Division
    | events.Death
    | events.Count
    | events.Enters
    | events.Reporter
    | events.Drift
    | events.TooFast
    | events.SignalLost
    | events.Custom
)
AnyAction = actions.Interval | actions.ExtraStack | actions.Recentre | actions.Call | actions.Stop
MAX_RULES = 64


class Rule(Table):
    """Each position follows each rule on its own."""

    name: Annotated[str, Field(min_length=1, max_length=100)]
    """For the record."""
    when: Annotated[AnyEvent, Field(discriminator="event")]
    """An event, or in Python a function of a `Snapshot`."""
    do: Annotated[AnyAction, Field(discriminator="action")]
    """An action, or in Python a function of a `Target`."""
    on: Literal["provisional", "final"] | None = None
    """Which results it reads. If unset, provisional ones, except that `death` reads final ones."""
    cooldown_s: NonNegative = 60.0
    """One cell, or the specimen, fires it at most once in this time."""
    limit: Annotated[int, Field(ge=1)] | None = None
    """It fires at most this often in all."""
    expires_s: Seconds | None = None
    """A trigger is dropped this long after its stack. If unset, 60 or the plan's interval."""

    if TYPE_CHECKING:  # the fields take functions too

        def __init__(
            self,
            *,
            name: str,
            when: AnyEvent | Callable[..., Any],
            do: AnyAction | Callable[..., Any],
            **bounds: Any,
        ) -> None: ...

    @field_validator("when", mode="before")
    @classmethod
    def _function_as_event(cls, when: Any) -> Any:
        return events.Custom(function=when) if _is_function(when) else when

    @field_validator("do", mode="before")
    @classmethod
    def _function_as_action(cls, do: Any) -> Any:
        return actions.Call(function=do) if _is_function(do) else do

    @property
    def reads_final(self) -> bool:
        """Whether it waits for results that cannot change."""
        return self.on == "final" if self.on else self.when.needs_final


def _is_function(value: object) -> bool:
    return callable(value) and not isinstance(value, type)
