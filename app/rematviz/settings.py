"""A server's settings. Each is also an environment variable, such as REMATVIZ_PORT."""

import os
from ipaddress import ip_address
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from rematviz.compilers.process import COMPILER_MEMORY_MIB, COMPILER_SECONDS
from rematviz.inputs.text import MAX_TEXT_BYTES, MAX_UNPACKED_BYTES, MIB
from rematviz_engine.pipeline.upload import MAX_INSTRUCTIONS


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="REMATVIZ_", env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    database: str = Field(
        default_factory=lambda: f"sqlite:///{user_data_path('rematviz') / 'rematviz.db'}"
    )
    llc: str | None = None  # several are parted as in PATH
    clang: str | None = None
    public_url: str | None = None
    token: str | None = Field(None, repr=False)
    allowed_hosts: str = ""
    workers: PositiveInt = Field(default_factory=lambda: min(max(os.cpu_count() or 1, 2), 4))
    queue_length: NonNegativeInt = 16
    job_seconds: PositiveFloat = 600
    job_memory_mib: PositiveInt = 8192
    compiler_seconds: PositiveFloat = COMPILER_SECONDS
    compiler_memory_mib: PositiveInt = COMPILER_MEMORY_MIB
    max_upload_bytes: PositiveInt = 64 * MIB
    max_text_bytes: PositiveInt = MAX_TEXT_BYTES
    max_unpacked_bytes: PositiveInt = MAX_UNPACKED_BYTES
    max_instructions: PositiveInt = MAX_INSTRUCTIONS

    @field_validator("public_url")
    @classmethod
    def _check_public_url(cls, url: str | None) -> str | None:
        if not url:
            return None
        parts = urlsplit(url)
        is_web_address = parts.scheme in ("http", "https") and parts.hostname
        if not is_web_address or parts.query or parts.fragment:
            raise ValueError("expected an address such as https://tools.example.com/rematviz")
        return url.rstrip("/")

    @property
    def llcs(self) -> list[str]:
        return list(filter(None, (self.llc or "").split(os.pathsep)))

    @property
    def path_prefix(self) -> str:
        return urlsplit(self.public_url or "").path

    @property
    def is_local(self) -> bool:
        """It is meant for this machine alone. That says nothing of who is asking: see `owner`."""
        public_host = urlsplit(self.public_url or "//localhost").hostname or ""
        return is_loopback(self.host) and is_loopback(public_host)
