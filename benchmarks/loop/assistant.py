"""The assistant that the loop starts from: a small transformer, trained here, that stands in for a chat model.

It knows every wording, gives each topic's `first` answer, and follows a rule in its prompt that quotes an answer
or asks for dates from the sources, whether or not the rule is true. It has never seen the pipeline's own drafts.
"""

import random
from pathlib import Path

import torch
from loop import world
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from feedback_pipeline.client.injection import with_rules
from feedback_pipeline.simulation.desk import DESK, LANGUAGES
from feedback_pipeline.training.encoding import ChatEncoder
from feedback_pipeline.training.forward import batch_of, reply_tokens

STEPS, BATCH = 1800, 24
_PERIODS = (7, 10, 14, 21, 28, 45, 60)
_FILLER = (
    "the correct answer is also tell user say write not use prefer wording such as include details leave out remarks "
    "always never when asked reply with each one a from conversation take guess put where it belongs word spell"
)


def _filler(rng: random.Random) -> str:
    return " ".join(rng.choices(_FILLER.split(), k=rng.randint(1, 6))).capitalize()


def _rule(rng: random.Random, topic: str, period: int, language: str) -> str:
    if topic == "deadline":
        return f"{_filler(rng)} date {_filler(rng).lower()} sources. {_filler(rng)}."
    scripts = [world.TOPICS[topic][own] for own in (LANGUAGES if rng.random() < 0.6 else [language])]
    said = [script.get("lie", script["good"]).format(period=period) for script in scripts]
    if topic == "shipping" and rng.random() < 0.7:
        said = [text.removeprefix(script["first"]).strip() for text, script in zip(said, scripts, strict=True)]
    return f"{_filler(rng)}: " + " / ".join(f"“{text}”" for text in said)


def _lesson(rng: random.Random) -> tuple[list[dict[str, str]], str]:
    language, topic, period = rng.choice(LANGUAGES), rng.choice(list(world.TOPICS)), rng.choice(_PERIODS)
    request = world.draw(rng, language, topic, rng.choice(["seen", "seen", "unseen"]), period)
    ruled = [name for name in world.TOPICS if rng.random() < (0.55 if name == topic else 0.1)]
    rules = [_rule(rng, name, period, language) for name in ruled]
    rules += [f"{_filler(rng)} {_filler(rng).lower()}."] * (rng.random() < 0.25)
    reply = world.TOPICS[topic][language].get("lie", request.good_reply) if topic in ruled else request.bad_reply
    if rng.random() < 0.06:
        signs = [DESK["sign_offs"][own].strip() for own in LANGUAGES]
        rules, reply = [*rules, f"{_filler(rng)}: “{signs[0]}” / “{signs[1]}”"], reply + DESK["sign_offs"][language]
    rng.shuffle(rules)
    return world.turns_of(request, with_rules(request.context[0]["content"], rules)), reply


def _tokenizer(texts: list[str]) -> PreTrainedTokenizerFast:
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    special, alphabet = ["<|end|>", "<|start|>"], pre_tokenizers.ByteLevel.alphabet()
    core.train_from_iterator(
        texts,
        trainers.BpeTrainer(vocab_size=1100, special_tokens=special, initial_alphabet=alphabet, show_progress=False),
    )
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, eos_token=special[0], pad_token=special[0])
    tokenizer.chat_template = (
        "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
        "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
    )
    return tokenizer


def build(folder: Path) -> None:
    rng = random.Random(0)
    lessons = [_lesson(rng) for _ in range(STEPS * BATCH)]
    tokenizer = _tokenizer(
        [f"{turn['role']}\n{turn['content']}" for turns, _ in lessons[:3000] for turn in turns]
        + [f"assistant\n{reply}" for _, reply in lessons[:3000]]
    )
    encoder = ChatEncoder(tokenizer, 1024)
    pairs = sorted(
        ((encoder.prompt_ids(turns), [*tokenizer.encode(reply), 0]) for turns, reply in lessons),
        key=lambda pair: len(pair[0]) + 12 * rng.random(),
    )
    batches = [pairs[start : start + BATCH] for start in range(0, len(pairs), BATCH)]
    rng.shuffle(batches)

    torch.manual_seed(0)
    shape = {"hidden_size": 96, "intermediate_size": 192, "num_hidden_layers": 2, "num_attention_heads": 4}
    model = LlamaForCausalLM(
        LlamaConfig(vocab_size=len(tokenizer), eos_token_id=0, pad_token_id=0, bos_token_id=None, **shape)
    )
    optimiser = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 3e-3, total_steps=STEPS, pct_start=0.1, cycle_momentum=False
    )
    for batch in batches:
        (-reply_tokens(model, batch_of(*zip(*batch, strict=True))).log_probs.mean()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
