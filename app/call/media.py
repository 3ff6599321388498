"""Which APIs have a place for what a model generates besides text."""

from typing import Final

from adapters import MediaBlock, ProviderBlock

_LOSS_NAMES: Final = {"image": "images", "audio": "audio", "video": "videos", "file": "files"}


def is_inline_image(block: MediaBlock) -> bool:
    return block.kind == "image" and block.data is not None


def name_of_loss(api: str, block: MediaBlock | ProviderBlock) -> str | None:
    """The name under which the loss of `block` is told, unless the API delivers it."""
    if isinstance(block, ProviderBlock):
        dialect = "gemini" if api == "google" else api
        return None if dialect in ("stream", block.dialect) else "answer.provider_block"
    if api in ("stream", "google") or (api == "chat" and block.kind == "image"):
        return None
    if api == "responses" and is_inline_image(block):
        return None
    return f"answer.{_LOSS_NAMES[block.kind]}"
