"""`leakprint scores`: audits a training run from stored scores."""

from typing import Any

import click

from leakprint.claims import Claim
from leakprint.cli.audit import confidence_option
from leakprint.cli.auditing import run_and_show
from leakprint.cli.options import claim_options
from leakprint.cli.output import output_options
from leakprint.scores import from_scores


@click.command(context_settings={"show_default": True})
@click.argument("scores")
@click.argument("included", required=False)
@claim_options
@confidence_option
@output_options
def command(scores: str, included: str | None, claim: Claim, confidence: float, **shown: Any) -> int:
    """Certify a bound from each canary's score, and whether it was included in training.

    SCORES is a CSV file with the columns `score` and `included`; or each is a .npy or CSV file of its own.
    If the run has too little power for a verdict, the bound is printed and the exit status is 3.
    """
    return run_and_show(lambda **_: from_scores(scores, included, claim, confidence), 1, **shown)
