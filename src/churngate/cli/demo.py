"""`churngate demo`: the whole story on made-up subscribers, in one process."""

import itertools
import shlex
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from churngate import api
from churngate.config import Settings
from churngate.config.environment import home
from churngate.progress import quiet
from churngate.report.text import wrapped
from churngate.servers.embedded import orchestration, run_flow

if TYPE_CHECKING:
    import pandas as pd

    from churngate.gating.verdict import Verdict
    from churngate.model.reading.cells import Flags

_FIRST_ROWS, _ALL_ROWS, _NEW_ROWS = 10_000, 30_000, 20_000
_CAMPAIGN_ROWS, _MONTHS = 10_000, ("2025-01-01", "2025-02-01", "2025-03-01")
_CONTROL, _SUCCESS, _COST, _MONTHS_OF_CHARGES = 0.1, 0.3, 60, 12


def tell_story() -> None:
    """Promote a first model, reject a plain retrain, promote a challenger, and audit a campaign."""
    print("starting Prefect and MLflow...", file=sys.stderr)
    with orchestration() as connect:
        from churngate.report.summary import as_text
        from churngate.subscribers import subscribers

        name, table, file = _free_name(), subscribers(_ALL_ROWS)[0], home() / "demo" / "subscribers.csv"
        file.parent.mkdir(exist_ok=True)

        def release(story: str, rows: int, **changes: Any) -> "Verdict":
            print(f"\n{wrapped(story, '   ')}\n", flush=True)
            table.head(rows).to_csv(file, index=False)
            settings = Settings(data=str(file), target="left", id="subscriber", name=name, **changes)
            verdict: Verdict = run_flow("retrain", settings, connect=connect)
            print(f"\n{as_text(verdict)}", flush=True)
            return verdict

        verdicts = [
            release(f"1. A first model of who will leave, from {_FIRST_ROWS:,} subscribers.", _FIRST_ROWS),
            release(f"2. The table grows to {_ALL_ROWS:,}. Try a plain retrain.", _ALL_ROWS, method="baseline"),
            release(
                "3. The same table, with a challenger trained under the churn budget.",
                _ALL_ROWS,
                method="auto",
            ),
        ]
        print(f"\n{_against_truth(name, verdicts)}", flush=True)
        audit_report = _run_campaign(name, connect)
    print(f"\nSee the results (under uv, put `uv run` first):\n  open {shlex.quote(str(verdicts[-1].report))}")
    print(f"  open {shlex.quote(audit_report)}")
    print(f"  churngate history --name {name}\n  churngate up --name {name}    # the Prefect and MLflow UIs")
    print("Run it on your own file:\n  churngate run YOUR_FILE.csv --target YOUR_COLUMN --id YOUR_ID_COLUMN")


def _run_campaign(name: str, connect: Callable[[], None]) -> str:
    """Send the champion's offers for a few months, and audit them. Return the path of the audit's page."""
    from churngate.subscribers import campaign

    story = (
        f"4. A campaign. Each month the champion picks who of {_CAMPAIGN_ROWS:,} subscribers gets an offer, and "
        f"{_CONTROL:.0%} of those are left alone as a control group. An offer costs {_COST}, and keeps {_SUCCESS:.0%} "
        f"of those who would have left. Each is worth {_MONTHS_OF_CHARGES} months of charges."
    )
    print(f"\n{wrapped(story, '   ')}\n", flush=True)

    def choose(rows: "pd.DataFrame", date: str) -> "Flags":
        with quiet():
            results = api.predict(rows, name=name, record=True, at=date, control=_CONTROL)
        print(f"{date}: {results['decision'].sum():,} offers, and {results['control'].sum():,} left alone", flush=True)
        return results["decision"].to_numpy(bool)

    outcomes, saved = campaign(_CAMPAIGN_ROWS, _MONTHS, _SUCCESS, choose)
    outcomes[["subscriber", "date", "left"]].to_csv(file := home() / "demo" / "outcomes.csv", index=False)
    terms = {"value": f"{_MONTHS_OF_CHARGES}*monthly_charges", "offer_cost": _COST, "offer_success": _SUCCESS}
    settings = Settings.model_validate({"data": str(file), "time": "date", "name": name, **terms})
    audit = run_flow("audit", settings, settings.data, connect=connect)
    profit = _MONTHS_OF_CHARGES * outcomes["monthly_charges"][saved].sum() - _COST * outcomes["offered"].sum()
    truth = f"The audit saw only who left. In truth the offers saved {saved.sum():,}, for a profit of {profit:+,.0f}."
    print(f"\n{audit}\n\n{wrapped(truth)}")
    return str(audit.report)


def _free_name() -> str:
    """Return a name with no history, so that the story starts from nothing each time."""
    from churngate.tracking.client import connect
    from churngate.tracking.registry import Registry

    client, names = connect(), ("demo" if number == 1 else f"demo-{number}" for number in itertools.count(1))
    return next(name for name in names if Registry(client, name).is_unused())


def _against_truth(name: str, verdicts: list["Verdict"]) -> str:
    from churngate.report.text import aligned
    from churngate.subscribers import subscribers

    table, truth = subscribers(_NEW_ROWS, seed=1)
    results = [api.predict(table, name=name, version=verdict.version) for verdict in verdicts]
    rows = [
        [
            label,
            f"{(result['probability'] - truth).abs().mean():.3f}",
            f"{(result['decision'] != results[0]['decision']).sum():,}",
        ]
        for label, result in zip(("first model", "plain retrain", "challenger"), results, strict=True)
    ]
    story = f"These subscribers are made up, so their true probabilities are known. On {_NEW_ROWS:,} new ones:"
    return f"{story}\n\n{aligned([['model', 'mean gap to the truth', 'decisions flipped'], *rows], (0,))}"
