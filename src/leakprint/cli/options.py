"""Options that several commands share."""

import functools
import re
from collections.abc import Callable
from typing import Any

import click

from leakprint.claims import DP, DPSGD, GDP, RDP, ZCDP, Claim, Profile
from leakprint.errors import whole

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


class _Count(click.ParamType[int]):
    """A whole number, also as people type large ones: 1e6, 10,000, 10_000, 2^20."""

    name = "integer"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        text = str(value)
        base, power, exponent = (text.replace(",", "") if THOUSANDS.fullmatch(text) else text).partition("^")
        try:
            if power and 0 <= int(exponent) <= 1024:
                return int(base) ** int(exponent)
            if not power and float(base).is_integer():
                return int(base) if base.isdigit() else int(float(base))
        except ValueError:
            pass
        self.fail(f"{value!r} is not a whole number, such as 1000, 1e6 or 2^20.", param, ctx)


COUNT = _Count()


def seed_option(name: str, **settings: Any) -> Decorator:
    """--seed, which the command gets as `name`."""

    def checked(context: click.Context, option: click.Parameter, value: int | None) -> int | None:
        return None if value is None else whole("--seed", value, 0)

    return click.option("--seed", name, type=COUNT, callback=checked, **settings)


def stack(*decorators: Decorator) -> Decorator:
    """One decorator that applies several, listed in the order that --help shows them."""
    return lambda function: functools.reduce(
        lambda inner, outer: outer(inner), reversed(decorators), function
    )


def claim_options(function: Callable[..., Any], curves: bool = True) -> Callable[..., Any]:
    """Add the options that state a claim to a command, which gets them as one `claim`.

    Without `curves`, only the claims that have one privacy parameter are offered.
    """

    @functools.wraps(function)
    def with_claim(**options: Any) -> Any:
        stated = {name: options.pop(name) for name in (*_CLAIMS, "delta") if name in options}
        return function(claim=claim_from(**stated), **options)

    pairs: dict[str, Any] = {"type": (float, float), "multiple": True}
    curve_options = [
        click.option("--rdp", metavar="ORDER EPSILON", help="Claim Renyi DP. Repeat for a curve.", **pairs),
        click.option("--profile", metavar="EPSILON DELTA", help="Claim DP at each such pair.", **pairs),
        click.option(
            "--dpsgd",
            type=(float, float, COUNT),
            metavar="RATE MULTIPLIER STEPS",
            help="Claim the curve of DP-SGD.",
        ),
    ]
    default = "0; 1e-5 for --dpsgd" if curves else "0"
    return stack(
        click.option("--epsilon", type=float, help="Claim (epsilon, delta)-DP."),
        click.option("--delta", type=float, help=f"The claim's delta.  [default: {default}]"),
        click.option("--rho", type=float, help="Claim rho-zCDP."),
        click.option("--mu", type=float, help="Claim mu-GDP."),
        *(curve_options if curves else []),
    )(with_claim)


# Each option's claim, from its value and from --delta if that is given.
_CLAIMS: dict[str, Callable[..., Claim]] = {
    "epsilon": DP,
    "rho": ZCDP,
    "mu": GDP,
    "rdp": lambda pairs: RDP(*zip(*pairs, strict=True)),
    "profile": lambda pairs: Profile(*zip(*pairs, strict=True)),
    "dpsgd": lambda settings, *delta: DPSGD(*settings, *delta),
}


def claim_from(delta: float | None = None, **options: Any) -> Claim:
    """The one claim that these options state."""
    stated = [name for name, value in options.items() if value not in (None, ())]
    if delta is not None and not {"epsilon", "dpsgd"} & set(stated):
        raise click.UsageError(f"--delta goes with --epsilon{' or --dpsgd' * ('dpsgd' in options)}.")
    if len(stated) != 1:
        came = " and ".join(f"--{name}" for name in stated) or "none"
        *others, last = (f"--{name}" + " (with --delta)" * (name == "epsilon") for name in options)
        allowed = f"{', '.join(others)} or {last}"
        raise click.UsageError(f"State one claim: {allowed}; got {came}.")
    return _CLAIMS[stated[0]](options[stated[0]], *([] if delta is None else [delta]))


def take(values: dict[str, Any], options: Callable[..., Any]) -> dict[str, Any]:
    """Take out of `values` those that belong to `options`."""
    parameters = click.command()(options(lambda: None)).params
    return {str(parameter.name): values.pop(str(parameter.name)) for parameter in parameters}
