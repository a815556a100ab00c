"""Every setting, with its default and the comment that the settings file shows beside it."""

import re
from functools import cache
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from feedback_pipeline import telemetry
from feedback_pipeline.encoders.pinned import BASE_MODEL, NAMES_MODEL, SENTENCE_ENCODER

telemetry.switch_off()  # every part of the pipeline, but not the client, imports this module


@cache
def _known_timezone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError(f"{name!r} is not a time zone; use a name such as UTC or Asia/Shanghai")
    return name


def _known_region(code: str) -> str:
    from phonenumbers import SUPPORTED_REGIONS

    if (region := "GB" if code.upper() == "UK" else code.upper()) not in SUPPORTED_REGIONS:
        raise ValueError(f"{code!r} is not a country's two-letter code, such as GB or CN")
    return region


def _compiles(pattern: str) -> str:
    try:
        matches_nothing = re.compile(pattern).search("")
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    if matches_nothing:
        raise ValueError("the pattern matches empty text")
    return pattern


Signed = Annotated[float, Field(ge=-1, le=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
Amount = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
PatternName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z_]{0,30}$")]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, validate_default=True
    )

    def listed(self) -> list[str]:
        """The settings that the file shows."""
        return list(type(self).model_fields)


class Schedule(Section):
    grace_hours: int = Field(6, ge=0, le=167)
    """How long after a week ends its run starts, so that late events can be delivered."""
    inbox: str | None = None
    """A folder whose event files the sensor ingests. A relative path starts at the home."""


class Reading(Section):
    """`ingest`'s options, under their names. `tool` is --from."""

    tool: str | None = None
    map: list[str] = []
    encoding: str | None = None
    timezone: Annotated[str, AfterValidator(_known_timezone)] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal["point", "comma"] | None = None
    rating_scale: str | None = None


class Engine(Section):
    workers: Count | None = None
    """How many processes share the per-row stages on this machine. When absent, one for each core."""
    ray_address: str | None = None
    """A Ray cluster that runs those stages instead: auto, or HOST:PORT of its head. It sees unmasked text."""


class Storage(Section):
    remote: str | None = None
    """A DVC remote that each dataset version is pushed to: a folder, or a URL such as s3://bucket/path."""
    remote_options: dict[str, str] = {}
    """DVC's options for that remote. For example: endpointurl = 'https://s3.example.com'"""
    raw_retention_weeks: int | None = Field(None, ge=2)
    """Raw events are deleted this many weeks after their week ends. Its tables stay. When absent, they are kept."""


class Masking(Section):
    allow: list[str] = []
    """Links, domains, addresses, numbers and names to leave readable, beyond those that your sources show are yours."""
    phone_regions: list[Annotated[str, AfterValidator(_known_region)]] = Field(
        ["CN", "GB", "US"], validate_default=False
    )
    """Where your customers are. These countries' phone numbers are masked even as bare digits."""
    name_columns: list[str] = []
    """More columns that hold a person's name, such as ["Pet Owner"]. Requester and its like needn't be listed."""
    names_model: str = NAMES_MODEL
    """The token-classification model or folder that finds names. Another than this English one reads every text."""
    patterns: dict[PatternName, Annotated[str, AfterValidator(_compiles)]] = {}
    """More to mask, as name = regular expression. For example: member = 'M-\\d{6}'"""


class Cleaning(Section):
    lazy_cut_share: Share = 0.3
    """An edit shorter than this share of the original is dropped, unless what is left still answers."""
    flood_factor: float = Field(10, ge=1)
    """In a week, one user keeps at most this many times the median user's feedback..."""
    flood_floor: Count = 50
    """...but always this many events."""
    settle_factor: Amount = 4
    """An unedited reply counts as accepted after this many times the mean delay of an edit."""
    settle_hours: Amount | None = None
    """A fixed wait instead."""
    user_trust: dict[str, Amount] = {}
    """The weight of a user's vote when users disagree, by user id. It is 1 unless set."""
    role_trust: dict[str, Amount] = {}
    """The same by `user_role`, for users who aren't listed above."""
    keep_html: bool = False
    """Set it if replies are meant to be HTML. Otherwise tags and entities are taken for a rich-text editor's."""


class EditValues(Section):
    factual_correction: float = 3
    grammar_fix: float = 1.5
    conciseness: float = 0.8
    elaboration: float = 0.8
    irrelevant_deletion: float = 0.8
    style: float = 0
    personal_preference: float = 0
    introduced_error: float = -5
    small_cost: float = -0.1
    """Added when the two texts' character diff ratio is at least 0.98."""
    medium_cost: float = -0.5
    """Added when it is at least 0.90."""
    large_cost: float = -2
    """Added when it is lower."""


class Clicks(Section):
    copied: Signed = 0.5
    inserted: Signed = 0.75
    """The reply was put into the answer as it is."""
    link_followed: Signed = 0.25
    regenerated: Signed = -0.75
    handed_over: Signed = -0.5
    """The conversation went to a person. Set 0 where that is what the assistant should do."""


class Reward(Section):
    correction_weight: Positive = 0.5
    """The part of the reward that says how much was wrong with the reply."""
    acceptance_weight: Positive = 0.3
    """The part that says whether people took the reply as it was."""
    phrasing_weight: Amount = 0.05
    """The penalty for phrasing that keeps getting edited."""
    entity_weight: Amount = 3
    """How many times as much a sample weighs when it fixes a name, place, date, amount, number or negation."""
    style_weight: Amount = 1
    """Multiplies the weight of edits that change style alone. With 0 they aren't trained on."""
    clicks: Clicks = Clicks()
    """What each thing that people do with a reply says of it, from -1 to 1."""
    values: EditValues = EditValues()
    """What each kind of edit teaches. It sets the sample's weight, never the reply's reward."""
    agent_values: dict[str, dict[str, float]] = {}
    """Other values for one agent. For example: support = { grammar_fix = 0.5 }"""

    @model_validator(mode="after")
    def _names_known_values(self) -> Self:
        for agent, values in self.agent_values.items():
            if unknown := sorted(set(values) - set(EditValues.model_fields)):
                raise ValueError(f"agent_values.{agent} has no value called {unknown[0]}")
        return self

    def values_for(self, agent: str) -> EditValues:
        return self.values.model_copy(update=overrides) if (overrides := self.agent_values.get(agent)) else self.values


class Audit(Section):
    sample_size: Count = 200
    """The random rows that people check each week."""
    min_agreement: Share = 0.9
    """Below this share of rows that they fully agree with, training is blocked."""
    required: bool = False
    """Block training until the week's audit is done. Otherwise an unfinished one is a warning."""
    safety_tags: list[str] = ["safety", "unsafe", "harmful", "toxic", "privacy", "安全", "有害"]
    """Tags that put a row before a reviewer."""


class Patterns(Section):
    encoder: str = SENTENCE_ENCODER
    """The sentence-transformers model or folder that embeds requests and comments."""
    min_records: int = Field(5, ge=2)
    """A pattern needs this many edits for a draft..."""
    min_users: Count = 3
    """...and this many editors and customers to be learned from, or to be a knowledge gap."""


class Llm(Section):
    model: str | None = None
    """The model's name at the endpoint. Without an endpoint, a transformers model or folder to run here."""
    url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    """An OpenAI-compatible endpoint, such as http://127.0.0.1:8000/v1. It sees masked text only."""
    key_variable: str | None = None
    """The environment variable that holds its API key."""
    timeout_seconds: Positive = 60
    retries: int = Field(2, ge=0, le=10)
    concurrency: int = Field(4, ge=1, le=256)
    """How many calls are under way at once."""
    reasoning_tokens: int = Field(4000, ge=0)
    """How many more tokens an endpoint gets once an answer has run out of them, as a reasoning model's does."""
    max_tokens_option: Literal["max_completion_tokens", "max_tokens"] = "max_completion_tokens"
    """What the endpoint calls the limit on an answer's length. Older servers know only max_tokens."""
    temperature: Amount | None = None
    """When absent it isn't sent, since reasoning models refuse it."""
    response_format: Literal["json_schema", "json_object"] | None = None
    """How the endpoint is held to JSON: json_schema or json_object. When absent, it is only asked in words."""

    @model_validator(mode="after")
    def _endpoint_has_a_model(self) -> Self:
        if self.url and not self.model:
            raise ValueError("a url needs a model too")
        return self


class LlmUse(Llm):
    """What differs from `[llm]` for one use. It takes any of that section's settings."""

    model: str | None = None
    """Another model than llm.model. Any other setting of [llm] can be given here too."""

    def listed(self) -> list[str]:
        inherited = Llm.model_fields.keys() - {"model", *self.model_dump(exclude_unset=True, exclude_none=True)}
        return [name for name in super().listed() if name not in inherited]

    def over(self, shared: Llm) -> Llm:
        """With a `url` of its own it takes nothing from the shared section, whose key is for another server."""
        own = self.model_dump(include=set(Llm.model_fields), exclude_unset=True, exclude_none=True)
        return Llm(**own) if self.url else shared.model_copy(update=own)


class Judge(LlmUse):
    below: Share = 0.75
    """A change is unsure when its label is less likely than this."""
    max_calls: int = Field(200, ge=0)
    """The most changes that it is asked about in a week. With 0 there is no judge, in `release try` either."""


class Rules(Section):
    max_drafts: int = Field(10, ge=0)
    """The most drafts that wait for review at once, the gravest first."""
    max_llm_calls: int = Field(20, ge=0)
    """The most calls that one run makes to the drafting LLM."""
    threshold: Share | None = None
    """The cosine to a pattern's requests from which a new rule applies. When absent, it is calibrated."""
    max_injected: Count = 5
    """The most rules in one prompt..."""
    token_budget: Count = 300
    """...and the most tokens of them."""
    replay_requests: int = Field(60, ge=2)
    """How many of the past requests that would get a rule it is tried on."""
    drafter: LlmUse = LlmUse()
    """The LLM that drafts rules and prompts. With none, drafts are built from the evidence."""
    assistant: LlmUse = LlmUse()
    """The model that writes your drafts, which candidates are tried on and against."""


class Report(Section):
    topic_column: str | None = None
    """Your own column that holds each reply's topic. When absent, one named topic or category, or else clusters."""
    split_by: str = "language"
    """What the report splits its totals by: language, model, or a column of your own."""


class Pages(Section):
    language: Literal["en", "zh"] | None = None
    """Of the review pages and the report. When absent, the pages follow the browser and the report is in English."""
    url: str = Field("http://127.0.0.1:8400", pattern=r"^https?://\S+$")
    """Where your reviewers open the pages. The report's links lead there."""
    editor_names: bool = False
    """Whether the pages show each editor by the `user_id` that you log. The tables keep pseudonyms either way."""


class Datasets(Section):
    window_weeks: Count = 12
    """How many weeks a dataset reaches back, its own included."""
    max_train_samples: Count = 200_000
    """Training keeps the newest samples, up to this many."""
    validation_share: Share = 0.15
    """The last slice but one of the week's replies."""
    test_share: Share = 0.15
    """The last slice of the week's replies."""
    min_train_samples: Count = 20
    """With fewer, training is skipped."""
    min_held_out: Count = 20
    """With fewer replies in validation or test, there are too few to judge a model."""
    anchor_share: Amount = 0.5
    """How many accepted replies are trained on for each edit, so that a model keeps what it does well."""

    @model_validator(mode="after")
    def _leaves_training_data(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("validation_share and test_share must add up to less than 1")
        return self


Precision = Literal["bfloat16", "float16", "float32"]


class Training(Section):
    base_model: str = BASE_MODEL
    """Any chat model on the Hugging Face Hub, or a local folder."""
    base_revision: str | None = None
    """The Hub revision to pin. The default model has its own. Each run records the commit that it used."""
    recipe: list[Literal["sft", "dpo", "reward_model", "ppo"]] = ["sft"]
    """The stages to train, of sft, dpo, reward_model and ppo. An empty list turns training off."""
    token_budget: Count | None = None
    """SFT's, a shared system prompt aside. When absent: up to 60,000 on a CPU, 1 million on a Mac, else 20 million."""
    later_stage_share: Positive = 0.5
    """The budget of DPO, and of PPO, as a share of SFT's."""
    max_epochs: Count = 3
    """How often SFT may repeat a small dataset to spend its budget."""
    max_length: int | None = Field(None, ge=16)
    """Tokens in a sample. A longer context loses its oldest turns. When absent, the model's whole context."""
    precision: Precision | None = None
    """bfloat16, float16 or float32. When absent, the first of these that the device is quick at."""
    load_in_4bit: bool = False
    """QLoRA: hold the base model in 4 bits, to train and to evaluate. It needs the `qlora` extra."""
    batch_size: Count | None = None
    """Samples in a step, on each device. When absent: 16, or 4 for a small model, of under 400 million parameters."""
    learning_rate: Positive | None = None
    """SFT's, for AdamW. When absent: 0.0002, or 0.002 for a small model."""
    lora_rank: Count = 16
    lora_alpha: Count = 32
    lora_layers: Count | None = None
    """How many layers learn, counted from the last. When absent: all of them, or 10 of a small model."""
    seed: int = Field(0, ge=0, lt=2**32)
    added_weight: Amount = 2
    """SFT's credit for a token that the user added, where one that is only copied gets 1."""
    junction_weight: Amount = 12
    """SFT's penalty on a phrase that a pattern takes out, and its credit where a reply may end or make a statement."""
    removed_weight: Amount = 0.1
    """SFT's penalty on a token that the user removed."""
    replay_share: float = Field(1 / 3, ge=0, lt=1)
    """The least share of the budget that goes to older weeks."""
    dpo_beta: Positive = 0.1
    """How closely DPO and KTO keep to the SFT adapter."""
    dpo_learning_rate: Positive | None = None
    """When absent: 0.000005, or 0.00005 for a small model."""
    ppo_learning_rate: Positive | None = None
    """When absent: 0.00001, or 0.00005 for a small model."""
    ppo_kl_weight: Amount = 0.05
    """The price in reward of each nat of divergence from the starting policy."""
    ppo_max_kl: Positive = 0.5
    """PPO stops when the mean divergence per token passes this."""
    checkpoint_steps: Count | None = None
    """Steps between the checkpoints that an interrupted run resumes from. When absent, a tenth of the run."""
    chat_template_kwargs: dict[str, bool | int | str] = {}
    """What your server passes to the chat template. For example: enable_thinking = false"""

    @model_validator(mode="after")
    def _stages_have_their_inputs(self) -> Self:
        for stage, needed in (("dpo", "sft"), ("ppo", "sft"), ("ppo", "reward_model")):
            if stage in self.recipe and needed not in self.recipe:
                raise ValueError(f"a recipe with {stage} needs {needed} too")
        return self


class Evaluation(Section):
    requests: Count = 300
    """How many past requests a candidate is tried on at an endpoint."""
    max_samples: Count | None = None
    """The same for a model that runs here, and in each split. When absent: 64 on a CPU and 1,000 on a GPU."""
    max_calls: Count = 5000
    """The most answers that one try asks for, the judge's included. It takes fewer requests to keep to this."""
    max_new_tokens: Count | None = None
    """The longest answer to generate. When absent, twice the longest that was sent."""
    prices: dict[str, tuple[Amount, Amount]] = {}
    """What a million tokens in and out cost, by model. For example: my-model = [0.4, 1.6]"""
    max_forgetting: Amount = 0.3
    """How far the loss on the regression set may rise, in nats a token."""
    regression_file: str | None = None
    """Your own regression cases, as JSON Lines of `prompt` and `reply`. A relative path starts at the home."""


class Suggest(Section):
    weekly: bool = False
    """Have each weekly run propose a system prompt, as `release suggest` does."""
    max_calls: int = Field(400, ge=25)
    """The most answers that the search asks for. Trying its result comes on top."""
    max_prompt_chars: Count | None = None
    """The longest prompt that it may propose. When absent, 2,000 characters more than the live one."""


Metric = Literal["team_edit_rate", "edit_rate", "edit_share", "edit_seconds", "negative_feedback_rate"]


ClickRate = Literal["copy_rate", "insert_rate", "link_rate", "regeneration_rate", "handover_rate"]


class Rollout(Section):
    automatic_start: bool = False
    """Start a passed candidate's canary without `release approve`."""
    unit: Literal["user", "session"] | None = None
    """What is assigned to an arm: user or session. When absent, it is chosen from recent traffic, as the shares are."""
    metric: Metric = "team_edit_rate"
    """What a release must improve: team_edit_rate, edit_rate, edit_share, edit_seconds or negative_feedback_rate."""
    canary_share: Share | None = None
    """The candidate's share of the traffic in the first stage."""
    canary_hours: Amount = 24
    trial_share: Share | None = None
    """Its share in the second stage, which must show a gain."""
    trial_hours: Amount = 72
    control_share: Share | None = None
    """The control arm's share, with the rest outside the test. When absent, everyone else is in it."""
    deadline_days: Positive = 14
    """An undecided stage ends after this long, and the live release stays."""
    cooldown_hours: Amount = 24
    """No test starts this soon after a rollback."""
    min_units: int = Field(50, ge=2)
    """Users (or sessions) that each arm needs before a release can advance."""
    planned_units: Count | None = None
    """The number in both arms at which the intervals are tightest. When absent, those of half the deadline."""
    alpha: float = Field(0.05, gt=0, lt=0.25)
    max_metric_rise: Amount = 0.02
    """The limit on the main metric's relative rise."""
    max_abandonment_rise: Amount = 0.005
    """The limit on abandonment's absolute rise."""
    max_complaint_ratio: float = Field(1.2, ge=1)
    """The limit on complaints, as a multiple of the control's."""
    click_guardrails: dict[ClickRate, Amount] = {}
    """More guardrails, each with the limit on its absolute change for the worse. For example: handover_rate = 0.01"""
    strict: bool = False
    """Roll back when an estimate passes its limit, even if harm isn't shown."""
    require_non_inferiority: bool = False
    """Promote only when each guardrail is shown to be within its limit."""
    waive: list[Literal["abandonment", "complaints"] | ClickRate] = []
    """Guardrails that you don't log, and agree to promote without. `release approve` waives them for its own test."""

    @property
    def guardrails(self) -> tuple[str, ...]:
        return ("abandonment", "complaints", *self.click_guardrails)

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if (self.canary_share or 0) > (self.trial_share or 1):
            raise ValueError("canary_share can't be more than trial_share")
        if self.control_share and self.control_share + (self.trial_share or self.canary_share or 0) > 1:
            raise ValueError("control_share and trial_share can't add up to more than 1")
        return self


class Monitor(Section):
    webhook: Annotated[str, Field(pattern=r"^https?://")] | None = None
    """A URL that gets each alert as a JSON POST."""
    webhook_format: Literal["json", "slack", "feishu", "dingtalk"] | None = None
    """json, slack, feishu or dingtalk. When absent, the URL says which."""
    window_hours: Positive = 6
    """How much fresh traffic is compared with the 7 days before it."""


class Settings(Section):
    timezone: Annotated[str, AfterValidator(_known_timezone)] = "UTC"
    """Weeks start on Monday at 00:00 here. It can't change once the home has events."""
    schedule: Schedule = Schedule()
    imports: dict[str, Reading] = {}
    """How files whose names fit a pattern are read. `ingest --save PATTERN` adds to it."""
    engine: Engine = Engine()
    storage: Storage = Storage()
    masking: Masking = Masking()
    cleaning: Cleaning = Cleaning()
    reward: Reward = Reward()
    llm: Llm = Llm()
    """Your endpoint, for the judge, the drafter, `release try` and `release suggest`."""
    judge: Judge = Judge()
    """A second opinion on unsure changes and on candidates' answers."""
    audit: Audit = Audit()
    patterns: Patterns = Patterns()
    rules: Rules = Rules()
    report: Report = Report()
    pages: Pages = Pages()
    datasets: Datasets = Datasets()
    training: Training = Training()
    evaluation: Evaluation = Evaluation()
    suggest: Suggest = Suggest()
    rollout: Rollout = Rollout()
    monitor: Monitor = Monitor()

    @model_validator(mode="after")
    def _judge_has_an_endpoint(self) -> Self:
        if self.judge.model and not self.judge.over(self.llm).url:
            raise ValueError("a judge needs a url too, under [llm] or [judge]")
        return self

    @property
    def assistant_llm(self) -> Llm:
        return self.rules.assistant.over(self.llm)

    @property
    def judge_llm(self) -> Llm | None:
        judge = self.judge.over(self.llm)
        return judge if judge.url and self.judge.max_calls else None

    def only(self, *names: str) -> Self:
        """Without the other sections, so that a stage can't read one that isn't part of its version."""
        narrowed = self.model_copy()
        for name in type(self).model_fields.keys() - {"timezone", "engine", *names}:
            del narrowed.__dict__[name]
        return narrowed

    def sections(self, *names: str) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(names))
