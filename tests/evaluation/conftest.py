"""A desk whose editors swap a word, and add a fact on one topic."""

import random
from dataclasses import dataclass

import pytest
from support import build_rules, copy_home, edit, made_once, make_home, numbered, with_settings

from feedback_pipeline.home.folder import open_home

PROMPT = "You answer for a shop.\nBe polite."


@dataclass(frozen=True)
class Desk:
    things: tuple[str, ...]
    asks: tuple[str, ...]
    openings: tuple[str, ...]
    replies: tuple[str, ...]
    swap: tuple[str, str]
    facts: tuple[str, ...]

    def tickets(self):
        return [
            (opening + ask.format(thing), thing, topic)
            for opening in self.openings
            for thing in self.things
            for topic, ask in enumerate(self.asks)
        ]

    def ticket(self, request):
        return next((thing, topic) for asked, thing, topic in self.tickets() if asked == request)

    def draft(self, request):
        thing, _ = self.ticket(request)
        return random.Random(request).choice(self.replies).format(thing)

    def afresh(self, request):
        """Another wording, with every change."""
        thing, topic = self.ticket(request)
        return self.edited(
            random.Random(request * 2).choice(self.replies).format(thing), topic, random.Random(request), 1
        )

    def edited(self, reply, topic, rng, diligence):
        reply = reply.replace(*self.swap) if rng.random() < diligence else reply
        return reply + rng.choice(self.facts) * (topic == 0 and rng.random() < diligence)

    def events(self):
        rng, events = random.Random(0), []
        for request, _, topic in rng.sample(self.tickets(), len(self.tickets())):
            context = [{"role": "system", "content": PROMPT}, {"role": "user", "content": request}]
            events.append(edit(self.draft(request), self.edited(self.draft(request), topic, rng, 0.85), context))
        return numbered(events)


DESKS = {
    "en": Desk(
        ("lamp", "kettle", "jacket", "chair", "blender", "tent", "watch", "printer"),
        ("I want a refund for my {}.", "Where is my {}?", "Which colours does the {} come in?"),
        ("", "Hi. ", "Hello. ", "Good morning. "),
        (
            "We can assist you with the {}. Please send us your order number.",
            "Our team will assist with your {} today. Please tell us a little more.",
            "Thank you for asking about the {}. We will assist you as soon as we can.",
        ),
        ("assist", "help"),
        (" Refunds take 7 business days.", " A refund takes 7 business days to arrive."),
    ),
    "zh": Desk(
        ("台灯", "水壶", "外套", "椅子", "耳机", "帐篷", "手表", "书包"),
        ("我的{}想退款。", "我的{}到哪里了？", "{}有什么颜色？"),
        ("", "你好，", "您好，", "在吗？"),
        (
            "{}的事我们会协助您，请提供订单号。",
            "客服今天就协助处理{}，请再多说一些情况。",
            "感谢咨询{}，我们会尽快协助您解决问题。",
        ),
        ("协助", "帮"),
        ("退款会在7个工作日内到账。", "退款需要7个工作日到账。"),
    ),
}


@pytest.fixture(scope="session")
def built_desk(tmp_path_factory):
    def of(language):
        def make(folder):
            build_rules(make_home(folder / "home", training={"recipe": []}), DESKS[language].events())

        return DESKS[language], open_home(made_once(tmp_path_factory, f"desk-{language}", make) / "home")

    return of


@pytest.fixture
def desk():
    return DESKS["en"]


@pytest.fixture
def shop(built_desk, endpoint, desk, tmp_path):
    """Its endpoint gives the old drafts, or what `endpoint.models` has for a model's name. There is no judge."""
    endpoint.models = {"m": lambda turns: desk.draft(turns[-1]["content"])}
    endpoint.answer_request = lambda request: endpoint.models.get(request["model"], lambda _: 404)(request["messages"])
    return with_settings(
        copy_home(built_desk("en")[1], tmp_path / "shop"), llm=endpoint.settings, judge={"max_calls": 0}
    )
