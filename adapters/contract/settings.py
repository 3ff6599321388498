"""A route's settings. An adapter that has more of them extends `RouteSettings`."""

import re
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from adapters.contract.api_keys import KeySource, read_key_from
from adapters.contract.failures import FailureCode, LlmError
from adapters.contract.options import Effort
from adapters.contract.sender import current_sender

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# Many keys would pass as names, and names are shown. No word in a name is as long as a key.
_VARIABLE_NAME = re.compile(r"(?!.*[A-Za-z\d]{24})[A-Za-z_]\w*", re.ASCII)

Rate = Annotated[Decimal, Field(ge=0, allow_inf_nan=False)]
EffortSetting = Annotated[Effort, BeforeValidator(lambda word: "off" if word == "none" else word)]


class StrictModel(BaseModel):
    """A part of the configuration, in which an unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _with_true_numbers(cls, given: object, validate: ValidatorFunctionWrapHandler) -> object:
        value = validate(given)
        if isinstance(given, bool) and type(value) in (int, float):
            raise ValueError("must be a number, not true or false")
        return _with_plain_floats(value)


def _with_plain_floats(value: object) -> object:
    """weir.yaml gives a subclass, which a field of any type would keep and msgspec would refuse."""
    if type(value) is dict:
        return {key: _with_plain_floats(item) for key, item in value.items()}
    if type(value) is list:
        return [_with_plain_floats(item) for item in value]
    return float(value) if isinstance(value, float) else value


class RetryPolicy(StrictModel):
    mode: Literal["normal", "always"] = "normal"
    max_retries: NonNegativeInt = 5
    initial_delay_ms: NonNegativeInt = 500
    max_delay_ms: NonNegativeInt = 10_000
    jitter_ratio: float = Field(0.1, ge=0, le=1)
    retryable_codes: frozenset[FailureCode] = frozenset(
        {
            FailureCode.RATE_LIMIT,
            FailureCode.SERVER,
            FailureCode.TIMEOUT,
            FailureCode.TRANSPORT,
            FailureCode.STREAM_CLOSED,
            FailureCode.EMPTY_RESPONSE,
        }
    )


class Limits(StrictModel):
    """What the gateway may send, from all of its workers and replicas together."""

    rpm: PositiveInt | None = None
    tpm: PositiveInt | None = None
    concurrency: PositiveInt | None = None


class Price(StrictModel):
    """USD per million tokens. A cache rate that is not given is the input rate."""

    input: Rate
    output: Rate = Decimal(0)
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = None
    """Twice the input rate, if it is not given."""
    input_audio: Rate | None = None
    output_audio: Rate | None = None
    output_image: Rate | None = None
    request: Rate = Decimal(0)
    """USD for each request."""
    web_search: Rate | None = None
    """USD for each search."""
    tiers: dict[str, Rate] = {}
    """A factor on the token rates for a tier, speed or region, by the provider's word for it."""

    @model_validator(mode="before")
    @classmethod
    def _allow_a_fee_alone(cls, price: object) -> object:
        return {"input": 0} | price if isinstance(price, dict) and "request" in price else price


class ModelSettings(StrictModel):
    id: str = Field(min_length=1)
    name: str | None = None
    description: str | None = None
    context_window: PositiveInt | None = None
    max_tokens: PositiveInt | None = None
    price: Price | None = None
    limits: Limits | None = None
    rules: dict[str, Any] = {}
    """Overrides what the adapter's table says that this model accepts."""

    @model_validator(mode="before")
    @classmethod
    def _from_bare_id(cls, entry: object) -> object:
        return {"id": entry} if isinstance(entry, str | int | float) else entry


class RouteSettings(StrictModel):
    base_url: str | None = None
    api_key_env: str | tuple[str, ...] | None = None
    api_key_file: Path | tuple[Path, ...] | None = None
    headers: dict[str, str] = Field({}, repr=False)
    thinking: Literal["enabled", "disabled"] = "enabled"
    reasoning_effort: EffortSetting | None = None
    max_tokens: PositiveInt | None = None
    default_context_window: PositiveInt | None = None
    models: tuple[ModelSettings, ...] = ()
    stream_idle_timeout_ms: PositiveInt = 300_000
    first_token_timeout_ms: PositiveInt = 600_000
    retry: RetryPolicy = RetryPolicy()
    limits: Limits | None = None
    queue_timeout_ms: NonNegativeInt = 120_000

    @field_validator("base_url")
    @classmethod
    def _is_http_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            # Its own words quote the port, which may be the start of a password.
            raise ValueError("must have a valid host and port, and no credentials") from None
        if parts.scheme not in ("http", "https") or not parts.hostname or port == 0:
            raise ValueError("must be a URL that starts with http:// or https://")
        if re.search(r"[\s#]", url):
            raise ValueError("must not hold a space or a `#`")
        if parts.username or parts.password:
            raise ValueError("must not hold credentials; put them in `api_key_env` or `headers`")
        return url.rstrip("/")

    @field_validator("api_key_env", "api_key_file", mode="before")
    @classmethod
    def _is_one_or_a_pool(cls, given: object) -> object:
        """Checked here, since pydantic would give a reason for each side of the union."""
        pool = given if isinstance(given, list | tuple) else [given]
        if given is not None and not (pool and all(isinstance(one, KeySource) for one in pool)):
            raise ValueError("must be a name, or a list of one or more names")
        if len(set(pool)) < len(pool):
            raise ValueError("names the same key twice; keep one")
        return given

    @field_validator("api_key_env")
    @classmethod
    def _names_variables(cls, given: str | tuple[str, ...] | None) -> object:
        names = [given] if isinstance(given, str) else given or ()
        if not all(map(_VARIABLE_NAME.fullmatch, names)):
            raise ValueError("must be the name of an environment variable, not the key itself")
        return given

    @field_validator("models")
    @classmethod
    def _lists_each_once(cls, models: tuple[ModelSettings, ...]) -> tuple[ModelSettings, ...]:
        """The price and the limits of a second entry would never apply."""
        first: dict[str, ModelSettings] = {}
        for model in models:
            if first.setdefault(model.id, model) != model:
                raise ValueError(f"`{model.id}` stands twice; keep one")
        return models

    @field_validator("headers")
    @classmethod
    def _fit_in_http(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
                raise ValueError(f"header {name!r} must be one line of ASCII, without odd signs")
        lowered = {name.lower(): value for name, value in headers.items()}
        if len(lowered) < len(headers):
            raise ValueError("has one name twice, in different case; keep one")
        return lowered

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.api_key_env and self.api_key_file and "api_key_env" in self.model_fields_set:
            raise ValueError("set `api_key_env` or `api_key_file`, not both")
        asks_to_think = "reasoning_effort" in self.model_fields_set and self.reasoning_effort
        if self.thinking == "disabled" and asks_to_think and self.reasoning_effort != "off":
            raise ValueError("`reasoning_effort` must be `off` when `thinking` is `disabled`")
        return self

    def model(self, model_id: str) -> ModelSettings | None:
        for model in self.models:
            if model.id == model_id:
                return model
        return None

    @property
    def key_sources(self) -> tuple[KeySource, ...]:
        """Where each key of the route is read from. Several are a pool."""
        given = self.api_key_file or self.api_key_env or ()
        return given if isinstance(given, tuple) else (given,)

    @property
    def key_source(self) -> str | None:
        """The files or variables that hold the keys; None if the route needs no key."""
        return ", ".join(map(str, self.key_sources)) or None

    def read_key(self) -> str | None:
        """Of a pool, the key that was chosen for this request, else the first that is set."""
        sources = self.key_sources
        if len(sources) <= 1:
            return read_key_from(sources[0]) if sources else None
        if sender := current_sender.get():
            # A plugin may call another route's adapter, whose pool is smaller.
            return read_key_from(sources[sender.key_index % len(sources)])
        return next(iter(self.read_keys()), None) or read_key_from(sources[0])

    def read_keys(self) -> list[str]:
        """All that are set."""
        keys = []
        for source in self.key_sources:
            with suppress(LlmError):
                keys.append(read_key_from(source))
        return keys
