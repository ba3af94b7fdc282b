"""What a calibration found. `calibrate --json` prints these fields."""

from dataclasses import dataclass, field

from decision_eval.analysis.calibrate.items import Mistake, Rates
from decision_eval.analysis.stats import Estimate


@dataclass(kw_only=True)
class Calibrated:
    pass_at: float | None
    fail_at: float | None
    level: str
    model: str | None
    fingerprint: str
    labelled: int
    set_aside: int  # no majority
    left_out: int  # without probabilities, or from another model or wording
    earlier_wording: bool  # the question has changed since these answers
    promise: str | None  # "false_pass", "escape" or "both"; None without a pass_at
    max_false_pass: float | None
    max_escape: float | None
    max_false_fail: float
    bad_caught: Estimate | None  # the share of bad items that do not PASS
    independent: Rates  # one item of each session: the promise rests on these
    all_items: Rates
    cut_states: Rates
    trust_cut_states: bool
    more_labels_needed: dict[str, int]
    labeller_agreement: Estimate | None
    labeller_kappa: Estimate | None
    agreement: Estimate | None
    kappa: Estimate | None
    auroc: Estimate | None
    brier: Estimate | None
    ece: Estimate | None
    confusion: dict[str, dict[str, int]]  # by true label, then by the model's
    confident_mistakes: list[Mistake]
    warnings: list[str] = field(default_factory=list)
