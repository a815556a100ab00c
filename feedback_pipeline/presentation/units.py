"""Times, shares and costs, to the precision that a reader needs."""


def duration(seconds: float) -> str:
    if abs(seconds) < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if abs(seconds) < 7200 else f"{seconds / 3600:,.1f} h"


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.0995 else f"{share:.0%}"


def amount(cost: float) -> str:
    return f"{cost:,.2f}" if cost >= 0.01 else f"{cost:.6f}".rstrip("0").rstrip(".")
