"""How often a whole marked evidence set of WiCE survives selection, against BM25 and keeping the beginning."""

import math
import re
from collections import Counter
from itertools import product

from scipy.stats import binomtest
from sklearn.model_selection import GroupKFold

from benchmarks.corpus import labelled
from decision_eval.state.relevance import DEFAULT_TUNING, Tuning, query_of
from decision_eval.state.select import Source, select

GRID = [Tuning(*values) for values in product((0.3, 0.5, 0.8), (0.0, 0.3, 0.6), (0.0, 0.2), (0.0, 0.3, 0.6))]


def survives(row, kept):
    lines = row["context"][0].split("\n")
    return any(all(lines[index].strip() in kept for index in indices) for indices in row["evidence_sets"])


def ours(row, budget, tuning=DEFAULT_TUNING):
    query = query_of(row["answer"], row["user"])
    kept = select([Source("", row["context"][0])], query, budget, len, tuning=tuning).sources[0].text
    assert len(kept) <= budget
    return kept


def bm25(row, budget):
    lines = row["context"][0].split("\n")
    words = [Counter(re.findall(r"\w+", line.lower())) for line in lines]
    mean = sum(line.total() for line in words) / len(words)
    spread = Counter(word for line in words for word in line)

    def score(line):
        return sum(
            math.log(1 + (len(lines) - spread[word] + 0.5) / (spread[word] + 0.5))
            * (line[word] * 2.5 / (line[word] + 1.5 * (0.25 + 0.75 * line.total() / mean)))
            for word in set(re.findall(r"\w+", row["answer"].lower()))
        )

    kept = []
    for index in sorted(range(len(lines)), key=lambda index: -score(words[index])):
        if len(lines[index]) < budget:
            budget -= len(lines[index]) + 1
            kept.append(lines[index])
    return "\n".join(kept)


def main():
    rows = [row for row in labelled("groundedness_wice") if row["label"] == "grounded"]
    print(
        "| Characters | Beginning | BM25 | Ours | Only ours | Only BM25 | Sign test p |\n|---|---|---|---|---|---|---|"
    )
    for budget in (1000, 2000, 4000):
        mine = [survives(row, ours(row, budget)) for row in rows]
        theirs = [survives(row, bm25(row, budget)) for row in rows]
        start = sum(survives(row, row["context"][0][:budget]) for row in rows)
        pairs = Counter(zip(mine, theirs, strict=True))
        won, lost = pairs[True, False], pairs[False, True]
        p = binomtest(won, won + lost).pvalue
        print(f"| {budget} | {start} | {sum(theirs)} | {sum(mine)} | {won} | {lost} | {p:.3f} |")

    results = {tuning: [survives(row, ours(row, 2000, tuning)) for row in rows] for tuning in GRID}
    held_out = 0
    for train, test in GroupKFold(5).split(rows, groups=[row["group"] for row in rows]):
        best = max(GRID, key=lambda tuning: sum(results[tuning][index] for index in train))
        held_out += sum(results[best][index] for index in test)
    best = max(GRID, key=lambda tuning: sum(results[tuning]))
    print(f"\nCross-validated at 2,000 characters: {held_out} of {len(rows)}. Best on all rows: {best}")


if __name__ == "__main__":
    main()
