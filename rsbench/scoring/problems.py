"""Everything that is wrong with a set of predictions, gathered so that one run shows it all."""

from dataclasses import dataclass, field

from rsbench.errors import InputError, bullets


@dataclass
class Problems:
    source: str
    allow_partial: bool
    shortfall: str | None = None
    missing: list[str] = field(default_factory=list)
    extra: list[str] = field(default_factory=list)
    ambiguous: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    wrong_size: list[str] = field(default_factory=list)

    def raise_if_any(self) -> None:
        gaps = {
            "Missing: add a prediction for each id": self.missing,
            "Extra: these fit no target; remove or rename them, or check --dataset and --split": self.extra,
        }
        faults = {
            "Ambiguous: keep one file for each id": self.ambiguous,
            "Unreadable": self.unreadable,
            "Wrong size: predict at the target's size, cropping any padding away": self.wrong_size,
        }
        has_gaps = bool(self.shortfall or self.missing or self.extra)
        if not any(faults.values()) and (self.allow_partial or not has_gaps):
            return
        sections = [bullets(heading, items) for heading, items in (gaps | faults).items() if items]
        if not self.allow_partial and has_gaps:
            sections += [self.shortfall] if self.shortfall else []
            sections.append(
                "To score only what matches, marked as incomplete if it is, pass --allow-partial."
            )
        raise InputError("\n".join([f"Cannot score {self.source}.", *sections]))
