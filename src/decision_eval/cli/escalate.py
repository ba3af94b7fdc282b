"""`decision-eval escalate`"""

from typing import Annotated

import typer

from decision_eval.cli import options as o


def escalate(
    paths: o.Paths,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Price it, and call nothing.")] = False,
    config: o.Config = None,
    store: o.Store = None,
    json: o.Json = False,
) -> None:
    """Send flagged records to AgentCore's LLM judges.

    It applies the cascade's rule to the stored records of the saved sessions. Nothing is paid for twice.
    """
    from collections import Counter

    from decision_eval.backends.pace import Pace
    from decision_eval.cascade import escalate as cascade
    from decision_eval.cascade.pricing import estimated_costs
    from decision_eval.cascade.rule import escalations
    from decision_eval.cli.judging import read_saved
    from decision_eval.cli.output import brief, print_json, say, warn
    from decision_eval.deadline import Deadline
    from decision_eval.errors import InputError, ServiceError
    from decision_eval.store.record import Query

    loaded, records = o.stored(config, store)
    rule, prices = loaded.file.cascade, loaded.file.prices
    saved, pace = read_saved(paths, loaded), Pace(rule.per_minute)
    counts, dollars, problems, known = Counter[str](), 0.0, [], False
    for session, spans in saved.with_spans():
        own = list(records.records(Query(sessions=(session.session_id,))))
        if not own or not spans:
            problems.append(
                f"{session.session_id}: "
                + ("has no records; `run` it first" if spans else "a row has no spans to send")
            )
            continue
        known, wanted = True, cascade.unfinished(escalations(own, rule), records)
        if dry_run:
            counts.update(review.judge for review in wanted)
            dollars += sum(estimated_costs(wanted, session, prices))
            continue
        try:
            for review in cascade.escalate(wanted, spans.copy, records, rule, pace, Deadline()):
                capped = review.error_code == cascade.CAP_REACHED
                counts["held by the daily cap" if capped else "reviewed" if review.status == "done" else "failed"] += 1
                dollars += prices.judge_cost(review.input_tokens, review.output_tokens)
                place = f"{review.session_id} {review.span_id or review.trace_id or ''} {review.judge}"
                if review.error_code and not capped:
                    problems.append(f"{place}: {review.error_code}" + "; run this again" * (review.status == "held"))
                if json:
                    print(review.model_dump_json())
                elif review.status == "done":
                    say(f"{place}: {review.label}. {brief(review.explanation or '', 300)}")
        except ServiceError as error:
            problems.append(f"{session.session_id}: {error}")
    if dry_run and json:
        print_json(
            {
                "evaluations": counts.total(),
                "by_judge": counts,
                "estimated_dollars": round(dollars, 4),
                "daily_cap": rule.daily_cap,
            }
        )
    elif known:
        listed = ", ".join(f"{count} {name}" for name, count in counts.items()) or "nothing to escalate"
        (warn if json else say)(
            f"{'Would ask for' if dry_run else 'Done'}: {listed}; about ${dollars:.2f}. Daily cap: {rule.daily_cap}."
        )
    if problems := problems + list(map(str, saved.problems)) or ["the input holds no agent turn"] * (not known):
        raise InputError("\n".join(problems[:20]))
