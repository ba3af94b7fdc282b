"""What `calibrate` prints."""

from collections.abc import Mapping

from decision_eval.analysis.calibrate import Calibrated
from decision_eval.analysis.stats import Estimate
from decision_eval.cli.output import say, table

_SCOPE = "The promise covers traffic like the labelled; what guards against a worse release is `gate --baseline`."
_INDENT = "  "


def by_json_name(results: Mapping[str, Calibrated]) -> dict[str, Calibrated]:
    """A question's form for whole sessions goes by the plain name, unless both forms were labelled."""
    named = {}
    for title, result in results.items():
        plain_name, _, _ = title.partition(".")
        named[title if plain_name in results else plain_name] = result
    return named


def print_results(results: Mapping[str, Calibrated]) -> None:
    for title, result in results.items():
        say(f"{title} on {result.model}: {result.labelled} labelled, {result.set_aside} set aside without a majority")
        say(f"  pass_at = {result.pass_at or 'none'}, fail_at = {result.fail_at or 'none'}")
        if result.pass_at:
            _print_promise(result)
        if result.fail_at:
            say(f"  With 95% confidence, at most {result.max_false_fail:.1%} of good items FAIL.")
        for warning in result.warnings:
            say(f"  ! {warning}")
        if result.pass_at or result.fail_at:
            _print_rates(result)
        say()
        _print_agreement(result)
        if result.confident_mistakes:
            _print_mistakes(result)
    if any(result.pass_at for result in results.values()):
        say(_SCOPE)


def _print_promise(result: Calibrated) -> None:
    if result.max_false_pass:
        say(f"  The stronger promise: with 95% confidence, at most {result.max_false_pass:.1%} of bad items PASS.")
    if result.max_escape:
        say(f"  The escape promise: with 95% confidence, at most {result.max_escape:.1%} of items are bad and PASS.")
    bad, good = result.independent.bad, result.independent.good
    bad_passed, good_passed = bad[0], good[0]
    if result.bad_caught:
        say(f"  It caught {sum(bad) - bad_passed} of {sum(bad)} bad labels, {result.bad_caught.text('.0%')}.")
    else:
        say("  No label is bad, so what it would catch is unknown; try `probe`.")
    say(f"  {good_passed} of {sum(good)} good items pass.")


def _print_rates(result: Calibrated) -> None:
    groups = {"one per session": result.independent, "all labelled": result.all_items, "cut states": result.cut_states}
    rows: list[list[object]] = [["", "good", "bad", "false pass", "false fail", "left UNCERTAIN"]]
    for name, rates in groups.items():
        if rates.items:
            shares = [_text(share, ".1%") for share in (rates.false_pass, rates.false_fail, rates.review)]
            rows.append([name, sum(rates.good), sum(rates.bad), *shares])
    table(["", *rows, "  Ranges are two-sided, so they can reach past the one-sided promise."], _INDENT)


def _print_agreement(result: Calibrated) -> None:
    measures = [
        ["", "model against labels", "between labellers"],
        ["agreement", _text(result.agreement, ".1%"), _text(result.labeller_agreement, ".1%")],
        ["kappa", _text(result.kappa), _text(result.labeller_kappa)],
        ["AUROC", _text(result.auroc), ""],
        ["Brier", _text(result.brier), ""],
        ["ECE", _text(result.ece), ""],
    ]
    table([*measures, ""], _INDENT)
    matrix = [[truth, *said.values()] for truth, said in result.confusion.items() if any(said.values())]
    table([["labelled \\ model", *result.confusion], *matrix, ""], _INDENT)


def _print_mistakes(result: Calibrated) -> None:
    rows: list[list[object]] = [["most confident mistakes", "session", "labelled", "model", "p", ""]]
    for mistake in result.confident_mistakes:
        remark = "evidence was cut" if mistake.evidence_truncated else ""
        probability = f"{mistake.probability:.2f}"
        rows.append([mistake.id, mistake.session_id[:40], mistake.truth, mistake.label, probability, remark])
    table([*rows, ""], _INDENT)


def _text(estimate: Estimate | None, form: str = ".2f") -> str:
    return estimate.text(form) if estimate else "-"
