"""A ranking as one self-contained page."""

from rundelta.decide.ranks import Ranks
from rundelta.report.charts.ranks import ranking
from rundelta.report.pages.templating import render
from rundelta.report.ranks import board, details, pair_table, sentence

MOST_PAIRS = 1_000


def ranking_html(ranks: Ranks) -> str:
    return render(
        "ranks.html",
        home=None,
        sentence=sentence(ranks),
        details=[(label, text, "") for label, text in details(ranks)],
        board=board(ranks),
        charts=[ranking(ranks, event) for event in ranks.events],
        pairs=pair_table(ranks, MOST_PAIRS),
        all_pairs=ranks.pairs.height,
    )
