"""The release file: what an assistant reads to know which model and rules serve each user."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

FORMAT_VERSION = 1


class Adapter(BaseModel, frozen=True):
    location: str
    """The folder that holds the LoRA adapter."""
    sha256: str
    """Of its adapter_model.safetensors."""


class Rule(BaseModel, frozen=True):
    rule_id: str
    text: str


class Release(BaseModel, frozen=True):
    """An adapter, a rule set or both."""

    release_id: str
    base_model: str | None = None
    base_revision: str | None = None
    adapter: Adapter | None = None
    model_version: str | None = None
    """The adapter in MLflow's registry, as name/version."""
    rules: tuple[Rule, ...] = ()

    @property
    def adapter_folder(self) -> Path | None:
        return Path(self.adapter.location) if self.adapter else None


class Test(BaseModel, frozen=True):
    """One stage of a candidate's rollout."""

    experiment: str
    stage: Literal["canary", "trial"]
    salt: str
    """The same in every stage of one release, so that a wider test keeps those already in it."""
    unit: Literal["user", "session"]
    candidate_share: float = Field(gt=0, le=1)
    control_share: float = Field(ge=0, lt=1)
    candidate: Release


class ReleaseFile(BaseModel, frozen=True):
    format_version: int = Field(FORMAT_VERSION, le=FORMAT_VERSION)
    agent_id: str
    live: Release | None = None
    """None until the first promotion: the assistant serves what it always has."""
    test: Test | None = None
