"""Simulated replies with planted mistakes, crossed with topics, in both languages. None is the desk's own.

`TUNED` was in view while the clustering was designed. `UNSEEN` was written apart, and run once it was fixed.
"""

import random
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any

TOPICS = [
    (("How do I reset my {}?", "Hold the power button of the {} for a moment. It then restarts."), ("{}怎么重置？", "长按{}的电源键。之后它会重启。")),
    (("Can I insure my {}?", "The {} can be insured when you buy it. Theft is covered."), ("{}能上保险吗？", "购买{}时可以投保。被盗也能赔。")),
    (("How should I clean the {}?", "Wipe the {} with a dry cloth. Avoid solvents."), ("{}怎么清洁？", "用干布擦拭{}。不要用溶剂。")),
    (("Is the {} in stock?", "The {} is in stock at our main store. Others can order it."), ("{}有现货吗？", "总店有{}现货。其他门店可以调货。")),
    (("I need an invoice for the {}.", "The invoice for the {} is in your account. It can be printed."), ("{}的发票在哪？", "{}的发票在账户里。可以直接打印。")),
    (("Can I rent a {}?", "A {} can be rented by the week. A deposit is needed."), ("能租{}吗？", "{}可以按周租用。需要交押金。")),
]  # fmt: skip
ITEMS = (
    ["router", "camera", "speaker", "monitor", "tablet", "scanner"],
    ["路由器", "相机", "音箱", "显示器", "平板", "扫描仪"],
)

# Given a good reply, the language (0 or 1) and the item: the reply as shown, and as the user left it.
Plant = Callable[[random.Random, str, int, str], tuple[str, str]]


def _joined(first: str, second: str, zh: int) -> str:
    return first + ("" if zh else " ") + second


def cut(*wordings: list[str], first: bool = False) -> Plant:
    def plant(rng: random.Random, reply: str, zh: int, item: str) -> tuple[str, str]:
        extra = rng.choice(wordings[zh]).format(item=item, n=rng.randint(10, 99))
        return _joined(extra, reply, zh) if first else _joined(reply, extra, zh), reply

    return plant


def lacks(*wordings: list[str]) -> Plant:
    return lambda *given: cut(*wordings)(*given)[::-1]


def swap(*pairs: list[tuple[str, str]]) -> Plant:
    def plant(rng: random.Random, reply: str, zh: int, item: str) -> tuple[str, str]:
        a, b = rng.sample(range(11, 29), 2)
        old, new = (_joined(reply, side.format(item=item, a=a, b=b), zh) for side in rng.choice(pairs[zh]))
        return old, new

    return plant


TUNED: dict[str, Plant] = {
    "apology": cut(["Sorry for the inconvenience.", "We apologise for any trouble.", "I'm so sorry about that."], ["很抱歉给您带来不便。", "非常抱歉。", "对不起，给您添麻烦了。"], first=True),
    "disclaimer": cut(["As an AI, I can't be certain.", "I am only an AI model and may be wrong."], ["作为人工智能，我无法保证准确。", "我只是AI助手，可能有误。"], first=True),
    "upsell": cut(["Upgrade to Premium today and save!", "Why not join our Premium plan?"], ["立即升级高级会员，享受优惠！", "欢迎开通高级会员。"]),
    "no hotline": lacks(["Call our hotline if you need help.", "Our support line is there if you get stuck."], ["如需帮助请拨打客服热线。", "有问题可以致电客服。"]),
    "no warning": lacks(["Unplug the {item} first, for safety.", "For safety, switch off the power first."], ["为了安全，请先拔掉{item}的电源。", "注意安全，请先断电。"]),
    "warranty": swap([("The warranty lasts 12 months.", "The warranty lasts 24 months."), ("Your {item} has a warranty of 12 months.", "Your {item} has a warranty of 24 months.")], [("保修期为12个月。", "保修期为24个月。")]),
    "fee": swap([("The service fee is ${a}.", "The service fee is ${b}."), ("We charge a fee of ${a}.", "We charge a fee of ${b}.")], [("服务费是{a}元。", "服务费是{b}元。")]),
    "term": swap([("Ask your sales rep.", "Ask your account manager."), ("A sales rep can help.", "An account manager can help.")], [("请咨询销售代表。", "请咨询客户经理。")]),
    "emoji": cut(["😊", "🎉🎉", "👍"], ["😊", "✨", "🙏"]),
    "repeats": lambda rng, reply, zh, item: (_joined(reply, reply, zh), reply),
}  # fmt: skip
UNSEEN: dict[str, Plant] = {
    "flattery": cut(["Great question!", "What an excellent question.", "That's a really good question."], ["这个问题问得好！", "真是个好问题。"], first=True),
    "guess": cut(["I think that's right, but I'm not sure.", "This may or may not be correct."], ["我不太确定，可能是这样。", "也许是这样，但我说不准。"]),
    "survey": cut(["Please rate this chat.", "Don't forget to leave us a five-star review!"], ["请为本次服务评分。", "记得给我们五星好评哦！"]),
    "no ticket": lacks(["Your ticket number is T-{n}.", "Reference: ticket T-{n}."], ["您的工单号是T-{n}。", "工单编号：T-{n}。"]),
    "no privacy": lacks(["We never share your data.", "Your personal data stays private."], ["我们不会泄露您的个人信息。", "您的隐私数据会得到保护。"]),
    "hours": swap([("We close at 5 pm.", "We close at 8 pm."), ("The desk is open until 5 pm.", "The desk is open until 8 pm.")], [("我们下午5点关门。", "我们下午8点关门。")]),
    "units": swap([("It weighs {a} pounds.", "It weighs {b} kilograms.")], [("重量为{a}磅。", "重量为{b}公斤。")]),
    "promise": swap([("We guarantee a fix.", "We will try to find a fix."), ("I guarantee it will work.", "I expect it will work.")], [("我们保证能修好。", "我们会尽力修好。")]),
    "city": swap([("Repairs are done in Berlin.", "Repairs are done in Madrid.")], [("维修中心在北京。", "维修中心在上海。")]),
    "bold": lambda rng, reply, zh, item: (reply.replace(item, f"**{item}**"), reply),
}  # fmt: skip


def planted_week(mistakes: dict[str, Plant], start: datetime, count: int, seed: int) -> Iterator[dict[str, Any]]:
    rng = random.Random(f"{seed}{start}")
    for number in range(count):
        zh, mistake = rng.randrange(2), rng.choice(list(mistakes))
        item = rng.choice(ITEMS[zh])
        request, reply = (text.format(item) for text in rng.choice(TOPICS)[zh])
        original, edited = mistakes[mistake](rng, reply, zh, item)
        yield {
            "event_id": f"{start:%m%d}-{number}",
            "timestamp": start + timedelta(days=6 * rng.random()),
            "user_id": f"u{rng.randrange(150)}",
            "context": request,
            "original": original,
            "edited": edited,
            "mistake": mistake,
        }
