"""PPO from the behaviour-cloned adapter: sample replies, score them, and take clipped steps."""

import math
import time
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from peft import get_peft_model_state_dict, set_peft_model_state_dict
from sklearn.cluster import KMeans
from torch import Tensor
from trl.trainer.utils import disable_dropout_in_model

from feedback_pipeline.contract import chat
from feedback_pipeline.edits.lexicon import lexicon
from feedback_pipeline.progress import track
from feedback_pipeline.storage.files import replacing
from feedback_pipeline.training import base_model, budget, hardware, ppo_math
from feedback_pipeline.training.encoding import ChatEncoder
from feedback_pipeline.training.forecast import Passes, forecast
from feedback_pipeline.training.forward import batch_of, reply_tokens
from feedback_pipeline.training.generation import generate
from feedback_pipeline.training.job import Job, Log, Metrics, announce, mixed_precision
from feedback_pipeline.training.packing import Ids
from feedback_pipeline.training.ppo_reward import Scorer, scorer_of

_REPLIES_PER_PROMPT = 2
_BATCHES_PER_ROLLOUT = 4
_EPOCHS = 2
_WARM_UP_STEPS = 100
_VALUE_LEARNING_RATE = 1e-3
_TOPICS = 4


@dataclass
class Episode:
    prompt: Ids
    reply: Ids
    bucket: tuple[Hashable, ...]
    score: float
    log_probs: Tensor
    kl: Tensor
    hidden: Tensor
    rewards: Tensor


def _buckets(draws: list[budget.Draw], seed: int) -> list[tuple[Hashable, ...]]:
    """Each prompt's topic, length and user group."""
    words = lexicon()
    requests = [chat.request_of(chat.messages_of(draw.sample["prompt"])) for draw in draws]
    vectors = np.array([words.meaning(words.pieces(request[:1000])) for request in requests])
    topics = KMeans(min(_TOPICS, len(np.unique(vectors, axis=0))), random_state=seed).fit_predict(vectors)
    median = np.median([draw.tokens for draw in draws])
    return [
        (int(topic), draw.tokens > median, draw.sample["user_role"]) for topic, draw in zip(topics, draws, strict=True)
    ]


class Learner:
    """The policy, its frozen starting point, and a value head on the policy's last hidden states."""

    def __init__(self, job: Job, encoder: ChatEncoder, scorer: Scorer, accelerator: Accelerator, at_once: int) -> None:
        self.at_once = at_once
        self.settings, self.encoder, self.scorer, self.accelerator = job.settings, encoder, scorer, accelerator
        self.policy = base_model.load_to_train(job.settings, job.start)
        self.policy.load_adapter(str(job.start), "reference")
        self.policy.set_adapter("default")
        disable_dropout_in_model(self.policy)  # so that the first ratio of new to old probability is exactly 1
        self.policy.eval()
        if hardware.recomputes_activations():
            self.policy.activation_checkpointing_enable({"use_reentrant": False})
        width = self.policy.get_output_embeddings().in_features
        self.value_head = torch.nn.Sequential(
            torch.nn.LayerNorm(width, elementwise_affine=False), torch.nn.Linear(width, 1)
        )
        for parameter in self.value_head.parameters():
            torch.nn.init.zeros_(parameter)
        self.trainable = [parameter for parameter in self.policy.parameters() if parameter.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": self.trainable},
            {"params": self.value_head.parameters(), "lr": _VALUE_LEARNING_RATE},
        ]
        optimizer = torch.optim.AdamW(groups, lr=job.settings.ppo_learning_rate, weight_decay=0)
        self.shared_policy, self.shared_head, self.optimizer = accelerator.prepare(
            self.policy, self.value_head, optimizer
        )

    def _batch(self, prompts: list[Ids], replies: list[Ids]) -> dict[str, Tensor]:
        return {name: value.to(self.accelerator.device) for name, value in batch_of(prompts, replies).items()}

    @torch.no_grad()
    def roll_out(self, tasks: list[tuple[budget.Draw, tuple[Hashable, ...]]]) -> list[Episode]:
        tasks = [task for task in tasks for _ in range(_REPLIES_PER_PROMPT)]
        prompts = [draw.encoded.prompt for draw, _ in tasks]
        longest = max(len(draw.encoded.chosen or draw.encoded.rejected) for draw, _ in tasks)
        replies = generate(self.policy, self.encoder, prompts, longest + longest // 4, temperature=1)
        scores = self.scorer([draw.sample for draw, _ in tasks], list(map(self.encoder.decode, replies)))
        episodes = []
        for start in range(0, len(tasks), self.at_once):
            part = slice(start, start + self.at_once)
            batch, sizes = self._batch(prompts[part], replies[part]), list(map(len, replies[part]))
            sampled = reply_tokens(self.policy, batch)
            self.policy.set_adapter("reference", inference_mode=True)
            kl = sampled.log_probs - reply_tokens(self.policy, batch).log_probs
            self.policy.set_adapter("default")
            per_reply = zip(
                sampled.log_probs.split(sizes), kl.split(sizes), sampled.hidden.float().split(sizes), strict=True
            )
            for row, (log_probs, divergence, hidden) in enumerate(per_reply, start):
                rewards = -self.settings.ppo_kl_weight * divergence
                rewards[-1] += scores[row]
                episodes.append(
                    Episode(
                        prompts[row], replies[row], tasks[row][1], scores[row], log_probs, divergence, hidden, rewards
                    )
                )
        return episodes

    def _step(self) -> None:
        self.accelerator.clip_grad_norm_(self.trainable, 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def warm_value_head(self, episodes: list[Episode]) -> None:
        """Fit it to the first returns while the policy stands still, or the first advantages would be noise."""
        hidden = torch.cat([episode.hidden for episode in episodes])
        returns = torch.cat([episode.rewards.flip(0).cumsum(0).flip(0) for episode in episodes])
        with torch.no_grad():
            self.value_head[1].bias += self.accelerator.reduce(returns.mean(), "mean")
        for _ in range(_WARM_UP_STEPS):
            self.accelerator.backward(ppo_math.value_loss(self.shared_head(hidden)[:, 0], returns))
            self._step()

    def update(self, episodes: list[Episode]) -> float:
        with torch.no_grad():
            values = [self.value_head(episode.hidden)[:, 0] for episode in episodes]
        raw = [ppo_math.gae(episode.rewards, value) for episode, value in zip(episodes, values, strict=True)]
        advantages = ppo_math.normalise_within(raw, [episode.bucket for episode in episodes])
        losses = []
        self.policy.train()  # activations are checkpointed only in this mode, and generating needs the other
        for _ in range(_EPOCHS):
            for step in torch.randperm(len(episodes)).split(self.settings.batch_size):
                step_tokens = sum(len(episodes[row].reply) for row in step.tolist())
                for rows in map(Tensor.tolist, step.split(self.at_once)):
                    batch = self._batch([episodes[row].prompt for row in rows], [episodes[row].reply for row in rows])
                    tokens = reply_tokens(self.shared_policy, batch)
                    old = torch.cat([episodes[row].log_probs for row in rows])
                    loss = ppo_math.policy_loss(tokens.log_probs, old, torch.cat([advantages[row] for row in rows]))
                    # The head reads the hidden states without shaping them, so the value loss can't move the policy.
                    predicted = self.shared_head(tokens.hidden.detach().float())[:, 0]
                    value_loss = ppo_math.value_loss(predicted, torch.cat([raw[row] + values[row] for row in rows]))
                    self.accelerator.backward((loss + value_loss) * len(old) / step_tokens)
                    losses.append(loss.item())
                self._step()
        self.policy.eval()
        return float(np.mean(losses))

    def weights(self) -> dict[str, Tensor]:
        return {name: value.clone() for name, value in get_peft_model_state_dict(self.policy).items()}

    def mean(self, value: float) -> float:
        return float(self.accelerator.reduce(torch.tensor(value, device=self.accelerator.device), "mean"))


def train(job: Job, samples: pl.DataFrame, encoder: ChatEncoder, log: Log, scorer: Scorer | None = None) -> Metrics:
    settings, started = job.settings, time.monotonic()
    AcceleratorState._reset_state()  # as TRL's trainers do, or the precision would be that of the last one to run
    accelerator = Accelerator(cpu=not hardware.on_gpu(), mixed_precision=mixed_precision(settings))
    selection = budget.select(
        samples,
        encoder,
        lambda own, ids: _EPOCHS * _REPLIES_PER_PROMPT * (own + len(ids.chosen or ids.rejected)),
        settings.budget_of(job.method),
        settings,
        epochs=settings.max_epochs,
    )
    tasks = list(zip(selection.draws, _buckets(selection.draws, settings.seed), strict=True))
    share = max(1, len(tasks) // accelerator.num_processes)  # equal, so that every process takes as many steps
    tasks = (tasks * accelerator.num_processes)[accelerator.process_index * share :][:share]
    size = max(1, _BATCHES_PER_ROLLOUT * settings.batch_size // _REPLIES_PER_PROMPT)
    rounds = [tasks[start : start + size] for start in range(0, len(tasks), size)]

    # A reply is generated, which costs as much as two readings, and is read by the policy and by the reference.
    passes = Passes(learning=_REPLIES_PER_PROMPT * _EPOCHS, reading=_REPLIES_PER_PROMPT * 4)
    expected = forecast([replace(draw.encoded, rejected=[]) for draw in selection.draws], settings, passes)
    announce(job, expected)
    learner = Learner(job, encoder, scorer or scorer_of(job, samples), accelerator, expected.at_once)
    checkpoint = job.folder / "checkpoints" / "ppo.pt"
    state: dict[str, Any] = {"rewards": [], "sound": learner.weights()}
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=accelerator.device)
        set_peft_model_state_dict(learner.policy, state["policy"])
        learner.value_head.load_state_dict(state["value_head"])
        learner.optimizer.load_state_dict(state["optimizer"])

    diverged = False
    # An update is judged by the rollout after it, so the last one gets a rollout that nothing is learned from.
    for step in track(range(len(state["rewards"]), len(rounds) + 1), "Training ppo"):
        torch.manual_seed(settings.seed + step * accelerator.num_processes + accelerator.process_index)
        episodes = learner.roll_out(rounds[step % len(rounds)])
        reward = learner.mean(float(np.mean([episode.score for episode in episodes])))
        kl = learner.mean(float(torch.cat([episode.kl for episode in episodes]).mean()))
        if not (diverged := not (kl <= settings.ppo_max_kl and math.isfinite(reward))):
            state["sound"] = learner.weights()
            if step == len(rounds):
                break
            if step == 0:
                learner.warm_value_head(episodes)
            loss = learner.mean(learner.update(episodes))
            diverged = not math.isfinite(loss)
        if diverged:
            set_peft_model_state_dict(learner.policy, state["sound"])
            break
        state["rewards"].append(reward)
        if accelerator.is_main_process:
            length = float(np.mean([len(episode.reply) for episode in episodes]))
            log(step + 1, {"loss": loss, "reward": reward, "kl": kl, "reply_tokens": length})
            parts = {"value_head": learner.value_head.state_dict(), "optimizer": learner.optimizer.state_dict()}
            with replacing(checkpoint) as scratch:
                torch.save(state | parts | {"policy": learner.weights()}, scratch)
    if accelerator.is_main_process:
        learner.policy.save_pretrained(str(job.output), selected_adapters=["default"])
    outcome = {"steps": len(state["rewards"]), "diverged": float(diverged), "seconds": time.monotonic() - started}
    return outcome | selection.report(job)
