"""The rows of the decisions database. A change to one needs a revision in `migrations`, as its new `HEAD`."""

from datetime import UTC, datetime

from sqlalchemy import Integer, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, MappedAsDataclass, mapped_column


def now() -> str:
    return datetime.now(UTC).isoformat()


class _Text(TypeDecorator[str]):
    """PostgreSQL refuses a NUL."""

    impl, cache_ok = Text, True

    def process_bind_param(self, value: str | None, dialect: object) -> str | None:
        return value.replace("\0", "\ufffd") if isinstance(value, str) else value


class _Whole(TypeDecorator[int]):
    """PostgreSQL takes no True for 1."""

    impl, cache_ok = Integer, True

    def process_bind_param(self, value: int | None, dialect: object) -> int | None:
        return int(value) if isinstance(value, bool) else value


class Row(MappedAsDataclass, DeclarativeBase):
    type_annotation_map = {str: _Text, int: _Whole}


class Numbered(MappedAsDataclass):
    number: Mapped[int] = mapped_column(primary_key=True, default=None, kw_only=True)


class PatternId(Numbered, Row):
    __tablename__ = "patterns"
    agent_id: Mapped[str]
    key: Mapped[str] = mapped_column("family")
    encoder: Mapped[str] = mapped_column(default="")
    centre: Mapped[bytes] = mapped_column(default=b"")
    """With `encoder`, a column that home 2 requires. Nothing reads either."""


class StoredRule(Numbered, Row):
    __tablename__ = "rules"
    rule: Mapped[str]


class Import(Row):
    __tablename__ = "imports"
    import_id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    events: Mapped[int]
    made_at: Mapped[str] = mapped_column(default_factory=now)


class Exclusion(Numbered, Row):
    __tablename__ = "exclusions"
    kind: Mapped[str]
    subject: Mapped[str]
    """An import's id, a user's pseudonym, or START/END."""
    actor: Mapped[str]
    reason: Mapped[str | None]
    made_at: Mapped[str] = mapped_column(default_factory=now)
    undone_by: Mapped[str | None] = mapped_column(default=None)


class ForgottenUser(Row):
    __tablename__ = "forgotten"
    pseudonym: Mapped[str] = mapped_column(primary_key=True)
    """A user's, or KIND:HASH for what named a customer."""


class ForgottenReply(Row):
    __tablename__ = "forgotten_replies"
    agent: Mapped[str] = mapped_column(primary_key=True)
    message: Mapped[str] = mapped_column(primary_key=True)


class ReplacedVersion(Row):
    __tablename__ = "replaced_versions"
    old: Mapped[str] = mapped_column(primary_key=True)
    new: Mapped[str]


class Review(Row):
    __tablename__ = "reviews"
    content_hash: Mapped[str] = mapped_column(primary_key=True)
    week: Mapped[str]
    reviewer: Mapped[str]
    keep: Mapped[int | None]
    kind: Mapped[str | None]
    reward: Mapped[float | None]
    change_kinds: Mapped[str | None]
    reviewed_at: Mapped[str] = mapped_column(default_factory=now)
    sample_size: Mapped[int | None] = mapped_column(default=None)
    """Of the random sample that the row was in when first judged: 0 if it wasn't, and None if that wasn't noted."""
    is_telling: Mapped[int | None] = mapped_column(default=None)
    """Whether it was first judged as one of the rows that would teach most."""
    proposed: Mapped[str | None] = mapped_column(default=None)
    """What the pipeline had made of the row, as JSON."""
    seen: Mapped[str | None] = mapped_column(default=None)
    """The labels and lessons behind the text that the reviewer read, as JSON."""
    earlier: Mapped[str | None] = mapped_column(default=None)
    """The reviews that this one replaced, as JSON, oldest first."""


class AuditClaim(Row):
    __tablename__ = "audit_claims"
    holder: Mapped[str] = mapped_column(primary_key=True)
    reviewer: Mapped[str]
    content_hash: Mapped[str]
    made_at: Mapped[str] = mapped_column(default_factory=now)


class ReviewerToken(Row):
    __tablename__ = "reviewer_tokens"
    token_hash: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    made_by: Mapped[str]
    made_at: Mapped[str] = mapped_column(default_factory=now)
    revoked_by: Mapped[str | None] = mapped_column(default=None)
    revoked_at: Mapped[str | None] = mapped_column(default=None)


class SignIn(Row):
    __tablename__ = "sign_ins"
    key_hash: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    proof: Mapped[str]
    """Ties the browser's key to the token that was given, so that the sign-in ends with that token."""
    expires_at: Mapped[str]


class JudgeAnswer(Row):
    __tablename__ = "judge_answers"
    question: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]


class AuditResolution(Row):
    __tablename__ = "audit_resolutions"
    week: Mapped[str] = mapped_column(primary_key=True)
    actor: Mapped[str]
    reason: Mapped[str]
    made_at: Mapped[str] = mapped_column(primary_key=True, default_factory=now)


class TriageEntry(Numbered, Row):
    """What a person decided about a knowledge gap or a pattern. The last on each subject stands."""

    __tablename__ = "triage"
    subject: Mapped[str]
    week: Mapped[str]
    """The newest built week when they decided."""
    status: Mapped[str]
    wording: Mapped[str | None]
    actor: Mapped[str]
    reason: Mapped[str | None]
    decided_at: Mapped[str] = mapped_column(default_factory=now)


class LogEntry(Numbered, Row):
    __tablename__ = "release_log"
    agent_id: Mapped[str]
    entry: Mapped[str]
    subject: Mapped[str | None]
    """The release and stage that a verdict is on. A change has none."""


class Alert(Numbered, Row):
    __tablename__ = "alerts"
    incident: Mapped[str]
    kind: Mapped[str]
    agent_id: Mapped[str | None]
    message: Mapped[str]
    raised_at: Mapped[str]
    seen_at: Mapped[str]
    delivered: Mapped[int] = mapped_column(default=0)
