"""`leakprint audit`: one subcommand for each task."""

from typing import Any

import click

from leakprint.auditing import audit
from leakprint.claims import Claim
from leakprint.cli.auditing import run_and_show
from leakprint.cli.options import COUNT, claim_options, seed_option, stack, take
from leakprint.cli.output import output_options
from leakprint.cli.running import mechanism_from, mechanism_options, runner_options
from leakprint.cli.tasks import TaskOptions, canaries, clusters, counter, mean, queries, records
from leakprint.result import Result

TASKS = {
    name: described
    for module in (mean, clusters, counter, records, queries, canaries)
    for name, described in module.TASKS.items()
}

max_calls_option = click.option("--max-calls", type=COUNT, default=10_000, help="The most calls to make.")
confidence_option = click.option(
    "--confidence", type=float, default=0.999, help="A true claim survives with this chance."
)
attack_option = click.option(
    "--attack", "attacks", multiple=True, metavar="NAME", help="Use only this attack; repeatable."
)
floats_option = click.option(
    "--floats", is_flag=True, help="Also read low bits, which refutes textbook float noise."
)
# Each is the option of `audit` that has its name.
_engine_options = stack(
    max_calls_option,
    click.option("--max-seconds", type=float, help="The most time to take."),
    confidence_option,
    click.option(
        "--until",
        type=click.Choice(["refuted", "exhausted"]),
        default="refuted",
        help="Stop once refuted, or use every call for the best bound.",
    ),
    attack_option,
    floats_option,
    click.option("--explain/--no-explain", default=True, help="Spend more calls on a refutation's witness."),
    click.option("--inspect", is_flag=True, help="Inspect first, and try the pairs that it finds."),
    runner_options,
    click.option("--checkpoint", metavar="FILE", help="Keep the audit in this file, and resume from it."),
    seed_option("rng", help="Seed the audit."),
)


class Tasks(click.Group):
    """A command with a subcommand for each task."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if ":" in cmd_name:
            tasks = ", ".join(self.list_commands(ctx))
            ctx.fail(f"Name a task before the mechanism: one of {tasks}; got {cmd_name!r}.")
        return super().get_command(ctx, cmd_name)


@click.group(cls=Tasks, context_settings={"show_default": True})
def command() -> None:
    """Audit a mechanism against its privacy claim.

    MECHANISM is FILE.py:NAME or package.module:NAME, and names a function of one input.
    """


def _add(name: str, described: TaskOptions) -> None:
    @command.command(name, help=described.build.__doc__)
    @stack(mechanism_options, described.options, claim_options, _engine_options, output_options)
    def subcommand(claim: Claim, **values: Any) -> int:
        options, output = take(values, _engine_options), take(values, output_options)
        options["attacks"] = options["attacks"] or None
        mechanism = mechanism_from(**take(values, mechanism_options))
        task = described.build(**values)

        def job(**more: Any) -> Result:
            return audit(mechanism, task, claim, **options, **more)

        return run_and_show(job, options["max_calls"], **output)


for _name, _described in TASKS.items():
    _add(_name, _described)
