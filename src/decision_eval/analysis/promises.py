"""What a calibration promises, and which promise its labels can support."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from decision_eval.analysis.thresholds import Score, choose, choose_for_escape, labels_needed
from decision_eval.records.verdict import Thresholds

USUAL_FALSE_PASS = 0.05
USUAL_ESCAPE = 0.01
USUAL_FALSE_FAIL = 0.05


class Promise(NamedTuple):
    """Each bound holds with 95% confidence. One that is None is not promised."""

    max_false_pass: float | None  # of bad items, the share that PASS
    max_escape: float | None  # of all items, the share that are bad and PASS
    max_false_fail: float  # of good items, the share that FAIL

    @property
    def name(self) -> str:
        if self.max_false_pass is None:
            return "escape"
        return "false_pass" if self.max_escape is None else "both"

    def thresholds(self, *, good: Sequence[Score], bad: Sequence[Score], shipped: tuple[float, float]) -> Thresholds:
        """The lowest that keep every bound. One that the labels cannot support is None."""
        chosen = []
        if self.max_false_pass is not None:
            chosen.append(
                choose(good=good, bad=bad, max_false_pass=self.max_false_pass, max_false_fail=self.max_false_fail)
            )
        if self.max_escape is not None:
            chosen.append(
                choose_for_escape(
                    good=good, bad=bad, max_escape=self.max_escape, max_false_fail=self.max_false_fail, floor=shipped
                )
            )
        pass_at = _strictest([pass_at for pass_at, _ in chosen])
        fail_at = _strictest([fail_at for _, fail_at in chosen])
        not_failing = [score for score in good if fail_at is None or score.p_fail < fail_at]
        if pass_at and not any(score.p_pass >= pass_at for score in not_failing):
            pass_at = None  # no good item would pass
        return Thresholds(pass_at=pass_at, fail_at=fail_at, calibrated=True)


def _strictest(thresholds: Sequence[float | None]) -> float | None:
    """None is never reached, so it is stricter than any number."""
    return None if None in thresholds else max(filter(None, thresholds))


@dataclass(frozen=True, kw_only=True)
class Demand:
    """The bounds that the user gave."""

    max_false_pass: float | None = None
    max_escape: float | None = None
    max_false_fail: float = USUAL_FALSE_FAIL

    def promise(self, bad: int) -> Promise:
        """Unless a bound is demanded, the stronger promise if there are enough independent `bad` items for it."""
        max_false_pass, max_escape = self.max_false_pass, self.max_escape
        if max_false_pass is None and max_escape is None:
            if bad >= labels_needed(USUAL_FALSE_PASS):
                max_false_pass = USUAL_FALSE_PASS
            else:
                max_escape = USUAL_ESCAPE
        return Promise(max_false_pass=max_false_pass, max_escape=max_escape, max_false_fail=self.max_false_fail)

    def more_labels_needed(self, good: int, bad: int) -> dict[str, int]:
        """Bad items for the stronger promise, good ones for `fail_at`, and items of any kind for the escape promise."""
        return {
            "bad": max(0, labels_needed(self.max_false_pass or USUAL_FALSE_PASS) - bad),
            "good": max(0, labels_needed(self.max_false_fail) - good),
            "any": max(0, labels_needed(self.max_escape or USUAL_ESCAPE) - good - bad),
        }
