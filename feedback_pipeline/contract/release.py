"""The release file: what an assistant reads to know which model and rules serve each user."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from feedback_pipeline.contract.fix import Fix

FORMAT_VERSION = 1


class Adapter(BaseModel, frozen=True):
    location: str
    """The folder that holds the LoRA adapter."""
    sha256: str
    """Of its adapter_model.safetensors."""


class Scope(BaseModel, frozen=True):
    """A request is inside if its cosine to a vector, and its product with the direction, reach their thresholds."""

    threshold: float
    vectors: tuple[str, ...] = Field(min_length=1)
    """Each is base64 of signed bytes, to be scaled to unit length."""
    direction: str | None = None
    """Packed likewise. It is longer, since it also weighs the request's words."""
    direction_threshold: float = -1


class Rule(BaseModel, frozen=True):
    rule_id: str
    text: str
    priority: int = 0
    scopes: tuple[Scope, ...] = ()
    """It applies inside any of these. With none, it applies to every request."""
    fixes: tuple[Fix, ...] = ()
    """They apply to every reply that meets their own conditions, whatever the scopes."""
    in_prompt: bool = True
    """False for a rule whose fixes do all its work. Its text then only says what they do."""


class Encoder(BaseModel, frozen=True):
    """The model behind the rules' vectors, as ONNX, which runs without torch."""

    name: str
    location: str
    """The folder with model.onnx and tokenizer.json, relative to the release file."""
    sha256: str
    """Of its model.onnx."""


class Release(BaseModel, frozen=True):
    """Everything that decides a reply. A part that is null or empty stays as the assistant has it."""

    release_id: str
    model: str | None = None
    """A hosted model's id, as its provider names it."""
    system_prompt: str | None = None
    base_model: str | None = None
    base_revision: str | None = None
    adapter: Adapter | None = None
    model_version: str | None = None
    """The adapter in MLflow's registry, as name/version."""
    rules: tuple[Rule, ...] = ()
    rule_set: str | None = None
    """The rules' version, a hash of their content."""
    encoder: Encoder | None = None
    max_rules: int = 5
    rule_tokens: int = 300
    """One prompt takes at most this many rules, and this many tokens of them."""

    @property
    def label(self) -> str:
        """What an event's `model_version` says of a reply that this release served."""
        if self.model or self.system_prompt or not self.model_version:
            return self.release_id
        return "+".join(filter(None, (self.model_version, self.rule_set)))

    @property
    def has_scopes(self) -> bool:
        return any(rule.scopes for rule in self.rules if rule.in_prompt)

    @property
    def fixes(self) -> list[tuple[str, Fix]]:
        """Each with its rule's id."""
        return [(rule.rule_id, fix) for rule in self.rules for fix in rule.fixes]

    @property
    def adapter_folder(self) -> Path | None:
        """For a home that is a folder. A shared home's `adapter.location` is an address, for your server to fetch."""
        return Path(self.adapter.location) if self.adapter else None


class Test(BaseModel, frozen=True):
    """One stage of a candidate's rollout."""

    experiment: str
    stage: Literal["canary", "trial"]
    salt: str
    """The same in every stage of one release, so that a wider test keeps those already in it."""
    unit: Literal["user", "session"]
    or_user: bool = False
    """Whether a request with no session id is assigned by its user, and so doesn't stay outside the test."""
    candidate_share: float = Field(gt=0, le=1)
    control_share: float = Field(ge=0, lt=1)
    candidate: Release


class ReleaseFile(BaseModel, frozen=True):
    format_version: int = Field(FORMAT_VERSION, le=FORMAT_VERSION)
    agent_id: str
    live: Release | None = None
    """None until the first promotion: the assistant serves what it always has."""
    test: Test | None = None

    @property
    def encoders(self) -> list[Encoder]:
        """Those that a client needs to serve it."""
        arms = (self.live, self.test.candidate if self.test else None)
        return [arm.encoder for arm in arms if arm and arm.encoder and arm.has_scopes]
