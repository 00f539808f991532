"""Advice for someone who has a form and no terminal."""

import pytest

from churngate.config.forms import for_form


@pytest.mark.parametrize(
    ("flow", "advice", "expected"),
    [
        ("retrain", "it passes --max-churn 0.0022.", 'it passes "Max Churn" = 0.0022.'),
        ("retrain", "add --redraft", 'set "Redraft"'),
        ("retrain", "--no-pin holds only the decisions", '"Pin" = off holds only the decisions'),
        ("retrain", "--method hold would meet it", '"Method" = hold would meet it'),
        ("retrain", "; run --catch-up spends another", '; a run with "Catch Up" spends another'),
        ("retrain", 'Add --drop "--keep" if it is late', 'Set "Drop" to "--keep" if it is late'),
        ("retrain", "add --time COL", 'set "Time"'),
        ("retrain", "correct --query; it", "correct `query` in churngate.toml; it"),
        ("retrain", 'it: churngate approve 7 --name a --reason "b"', 'it: the approve form, with "Version" = 7'),
        ("score", "add --decimal , --thousands .", 'set "Decimal" to "," "Thousands" = "."'),
        ("score", "if it means none, add --missing=n/a", 'if it means none, set "Missing" to n/a'),
        ("score", "choose another --output", 'choose another "Output"'),
        ("score", "add --categorical", "set `categorical` in churngate.toml"),
        ("score", "run `churngate run` first", "use the retrain form first"),
        ("approve", "see `churngate history --name a`", "see the model's page in MLflow"),
        ("score", 'column "--drop" of /a/--top/b--seed.csv', 'column "--drop" of /a/--top/b--seed.csv'),
    ],
)  # fmt: skip
def test_flags_and_commands_become_fields_and_forms(flow, advice, expected):
    assert for_form(advice, flow) == expected
    assert for_form(expected, flow) == expected
