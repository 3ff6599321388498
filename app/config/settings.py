"""How this process runs: from flags, then `WEIR_*` variables, then `.env`."""

import io
import os
import sys
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Literal

from dotenv import load_dotenv
from dotenv.parser import parse_stream
from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.config.problems import SetupError, explain

DEFAULT_CONFIG = Path("weir.yaml")


def _origins(listed: str | list[str]) -> list[str]:
    names = listed.split(",") if isinstance(listed, str) else listed
    origins = [name.strip().rstrip("/").lower() for name in names if name.strip()]
    if not all("://" in origin and origin.count("/") == 2 for origin in origins):
        raise ValueError("must be origins such as https://app.example.com, separated by commas")
    return origins


def with_home(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError:
        cause = f"{path}: {path.parts[0]} is not a known home folder."
        raise SetupError(f"{cause} Write ~/ for your own, or the whole path.") from None


UserPath = Annotated[Path, AfterValidator(with_home)]
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="WEIR_", env_ignore_empty=True, str_strip_whitespace=True, frozen=True
    )

    config: UserPath | None = None
    host: str = "127.0.0.1"
    port: int = Field(default=4000, ge=1, le=65535)
    workers: PositiveInt = 1
    api_key: SecretStr | None = None
    allow_anonymous: bool = False
    metrics_key: SecretStr | None = None
    metrics_port: int | None = Field(default=None, ge=1, le=65535)
    data_dir: UserPath = Field(default_factory=lambda: user_data_path("weir", appauthor=False))
    database_url: SecretStr | None = None
    log_level: LogLevel = "info"
    cors_origins: Annotated[list[str], NoDecode, BeforeValidator(_origins)] = []

    @field_validator("*", mode="before")
    @classmethod
    def _is_not_blank(cls, given: object) -> object:
        """Stripped, it would be a key that is empty, or the current folder."""
        if isinstance(given, str) and given.isspace():
            raise ValueError("holds only spaces or a line end. Give it a value, or remove it")
        return given


def load_settings() -> Settings:
    try:
        _load_dotenv()
    except OSError as error:
        remedy = "Check its permissions and those of the current folder."
        raise SetupError(f".env: cannot be read ({error.strerror}). {remedy}") from None
    except ValueError as error:
        raise SetupError(f".env: cannot be read ({error}). Save it as UTF-8 text.") from None
    known = {f"WEIR_{name.upper()}" for name in Settings.model_fields}
    # Only near misses, since Kubernetes and scripts set other names that begin like this.
    for name in {name for name in os.environ if name.startswith("WEIR_")} - known:
        for near in get_close_matches(name, known, n=1, cutoff=0.85):
            print(f"{name} is no setting, and is ignored. Did you mean {near}?", file=sys.stderr)
    try:
        settings = Settings()
    except ValidationError as error:
        raise SetupError(explain(error, lambda path: f"WEIR_{path[0]}".upper())) from None
    look_alike = DEFAULT_CONFIG.with_suffix(".yml")
    if settings.config is None and look_alike.exists() and not DEFAULT_CONFIG.exists():
        print(f"{look_alike} is not read. Rename it to {DEFAULT_CONFIG}.", file=sys.stderr)
    return settings


def _load_dotenv() -> None:
    """Into the environment, where adapters look for their keys and workers inherit it."""
    with suppress(FileNotFoundError, IsADirectoryError):
        readable = ""
        for entry in parse_stream(io.StringIO(Path(".env").read_text("utf-8-sig"))):
            text, line = entry.original
            # NAME:VALUE passes as a name without a value.
            if entry.error or (entry.key and entry.value is None):
                first = line + text.count("\n") - text.lstrip().count("\n")
                # An open quote takes further lines with it.
                for at in range(first, line + text.rstrip().count("\n") + 1):
                    cause = f".env: line {at} cannot be read, and is ignored."
                    print(f"{cause} Write NAME=VALUE, and close any quotes.", file=sys.stderr)
            else:
                readable += text
        load_dotenv(stream=io.StringIO(readable))
