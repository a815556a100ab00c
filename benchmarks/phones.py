"""How many phone numbers are masked where no word says that they are one, and how many other numbers are.

    python benchmarks/phones.py

The numbers are libphonenumber's examples with random last digits, for every region. The sentences are simulated.

The unseen sentences were written after the method was settled, but the numbers' formats were in view. The baseline is
libphonenumber's own matcher for the three default regions. The other numbers are meant to confuse: part numbers, door
codes, payments and versions.
"""

import random
import re
from collections.abc import Callable
from statistics import mean

import phonenumbers
from phonenumbers import PhoneNumberFormat, PhoneNumberType

from feedback_pipeline.masking.finds import PLACEHOLDER
from feedback_pipeline.masking.mask import Masker
from feedback_pipeline.settings import Masking

SENTENCES = (
    "You can get me on {} after five.",
    "{} is the best way to find my husband.",
    "The courier should try {} if nobody opens.",
    "I changed it last week, it's now {}",
    "Thanks,\nDana\n{}",
    "Why is the login link going to {}?",
    "我换成{}了，麻烦更新一下",
    "到楼下打{}",
)
OTHERS = (
    "We sold {a},{c} of them in {year}.",
    "Open {hour:02}00-{later}30 on weekdays.",
    "Install {d}.{e}.{d}.{e} first.",
    "See section {d}.{e}.{d}.{d}.",
    "Your booking number is {b} {b}.",
    "It costs {a} {c} {c} euros.",
    "It ran from {year}-{year}.",
    "It fits {a}00-{a}000 rpm.",
    "Attach scan-{b}-{b}.pdf please.",
    "错误码{b}-{b}是什么意思",
    "The refund of {a},{c}.{c} went out on {year}-0{d}-1{d}.",
    "Your case is {year}-{b}{d}.",
    "The box is {c} x {c} x {c} mm.",
    "Use voucher {b}-{b} at the till.",
    "Update to {a}.{d}.{b}.{c} and restart.",
    "We're here {hour}.00-{later}.30 daily.",
    "It weighs {c}-{b} g, by size.",
    "Meter reading: {b}{b}",
    "运单号{b}{b}{b}已经发出",
    "按国标GB {b}-{year}执行",
)
# Written after the method was settled, which the sets above were in view for.
UNSEEN_SENTENCES = (
    "Could someone get back to me? {}. I'm free all afternoon.",
    "Please update my profile from the old one to {}.",
    "My daughter ({}) will sign for it.",
    "Name: Sam Ortiz\nBest time: mornings\n{}\nLeeds",
    "I never got the code you sent to {}, can you try again?",
    "Is {} really one of yours? They asked for my password.",
    "Order 5521 is late, I'm at {} all day",
    "If the gate is locked the driver can use {} and I'll come down.",
    "Sam Ortiz | Head of Sales | {} | Leeds",
    "Take {} off your marketing list.",
    "收件人王芳，{}，放门口就行",
    "验证码一直没发到{}上",
    "有事找我爱人{}",
    "帮我给{}充五十块",
)
UNSEEN_OTHERS = (
    "Your gift card ends in {b} and has {c}.{c} left.",
    "The warranty runs until {d}.{d}.{year}.",
    "Quote RMA-{b}-{b} on the label.",
    "The lockers are numbered {c}-{b}.",
    "I paid for {b}{c}{d} twice last night.",
    "The driver on Windows is {a}.{e}.{c}.{b}.",
    "Enter {c} {c} to unlock the gate, then wait {e} seconds.",
    "Trains leave at {hour}:15, {hour}:45 and {later}:05.",
    "The filter {b}-{c}-{a} fits both kettles.",
    "余额还有{b}{c}积分",
    "营业时间{hour}:00-{later}:30，第{e}号窗口",
)


def written(rng: random.Random, region: str, style: int) -> str | None:
    example = phonenumbers.example_number_for_type(
        region, rng.choice([PhoneNumberType.MOBILE, PhoneNumberType.FIXED_LINE])
    )
    if example is None or example.national_number is None or example.national_number < 10**6:
        return None
    example.national_number += rng.randrange(10_000) - example.national_number % 10_000
    return phonenumbers.format_number(example, style)


def other_number(rng: random.Random, among: tuple[str, ...]) -> str:
    draws = {"a": (1, 99), "b": (1000, 9999), "c": (100, 999), "d": (1, 9), "e": (0, 30), "year": (1990, 2030)}
    draws |= {"hour": (6, 11), "later": (15, 22)}
    return re.sub(r"\{(\w+)(:02)?\}", lambda m: format(rng.randint(*draws[m[1]]), (m[2] or ":")[1:]), rng.choice(among))


def by_libphonenumber(text: str) -> str:
    """The baseline: its own matcher, for each of the same regions."""
    for region in Masking().phone_regions:
        for match in list(phonenumbers.PhoneNumberMatcher(text, region)):
            text = text.replace(match.raw_string, "[PHONE_1]")
    return text


def is_masked(mask: Callable[[str], str], sentence: str, number: str) -> bool:
    """Whole: the sentence has no more digits than it had without the number."""
    before, after = (re.findall(r"\d", text) for text in (sentence, PLACEHOLDER.sub("", mask(sentence.format(number)))))
    return len(after) <= len(before)


def main() -> None:
    rng, ours, regions = random.Random(0), Masker(Masking()).mask_one, sorted(phonenumbers.SUPPORTED_REGIONS)

    def drawn(among: list[str], style: int) -> list[str]:
        return [number for _ in range(3000) if (number := written(rng, rng.choice(among), style))]

    def show(name: str, shares: list[float]) -> None:
        print(f"| {name} | {' | '.join(f'{share:.3f}' for share in shares)} |")

    sets = {
        "As written at home, any region": drawn(regions, PhoneNumberFormat.NATIONAL),
        "With a country code, any region": drawn(regions, PhoneNumberFormat.INTERNATIONAL),
        "Bare digits, the default regions": [
            re.sub(r"\D", "", number) for number in drawn(Masking().phone_regions, PhoneNumberFormat.NATIONAL)
        ],
    }
    print("| masked | sentences in view | unseen | unseen, by libphonenumber |\n|---|---|---|---|")
    for name, numbers in sets.items():
        seen, unseen = ([(rng.choice(among), n) for n in numbers] for among in (SENTENCES, UNSEEN_SENTENCES))
        runs = ((ours, seen), (ours, unseen), (by_libphonenumber, unseen))
        show(f"{name} ({len(numbers):,})", [mean(is_masked(mask, *case) for case in cases) for mask, cases in runs])
    known, new = ([other_number(rng, among) for _ in range(3000)] for among in (OTHERS, UNSEEN_OTHERS))
    others = ((ours, known), (ours, new), (by_libphonenumber, new))
    show("Other numbers, wrongly (3,000)", [mean(mask(text) != text for text in texts) for mask, texts in others])


if __name__ == "__main__":
    main()
