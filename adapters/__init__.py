"""Weir's LLM layer: one vocabulary of messages and chunks over every provider.

What this module and `adapters.testing` export is stable. Everything below them is internal.
"""

from adapters.contract.adapter import LlmAdapter, ModelInfo, ProviderInfo
from adapters.contract.assembler import Answer, BlockAssembler, assemble
from adapters.contract.chunks import (
    BlockEnd,
    BlockStart,
    Finish,
    FinishKind,
    FinishReason,
    ReasoningDelta,
    StreamChunk,
    TextDelta,
    ToolCallDelta,
    Usage,
    UsageChunk,
)
from adapters.contract.failures import Failure, FailureCode, LlmError
from adapters.contract.grammar import check_grammar
from adapters.contract.messages import (
    Citation,
    Logprob,
    MediaBlock,
    Message,
    ProviderBlock,
    ReasoningBlock,
    ReplayState,
    TextBlock,
    ToolCallBlock,
    ToolResultBlock,
)
from adapters.contract.options import (
    CallOptions,
    Embeddings,
    EmbedOptions,
    Omissions,
    ResponseFormat,
    Tool,
    ToolChoice,
)
from adapters.contract.settings import RetryPolicy, RouteSettings
from adapters.contract.writer import BlockWriter
from adapters.runtime.plugins import load_adapter
from adapters.runtime.registry import Registration
from adapters.runtime.runtime import LlmRuntime, Middleware, PreparedCall
from adapters.translate.policy import honour_only
from adapters.version import __version__
from adapters.wire.adapter import HttpAdapter, WireRequest
from adapters.wire.decoder import StreamDecoder
from adapters.wire.errors import classify
from adapters.wire.framing import Event, NdjsonFramer, SseFramer

__all__ = [
    "Answer",
    "BlockAssembler",
    "BlockEnd",
    "BlockStart",
    "BlockWriter",
    "CallOptions",
    "Citation",
    "EmbedOptions",
    "Embeddings",
    "Event",
    "Failure",
    "FailureCode",
    "Finish",
    "FinishKind",
    "FinishReason",
    "HttpAdapter",
    "LlmAdapter",
    "LlmError",
    "LlmRuntime",
    "Logprob",
    "MediaBlock",
    "Message",
    "Middleware",
    "ModelInfo",
    "NdjsonFramer",
    "Omissions",
    "PreparedCall",
    "ProviderBlock",
    "ProviderInfo",
    "ReasoningBlock",
    "ReasoningDelta",
    "Registration",
    "ReplayState",
    "ResponseFormat",
    "RetryPolicy",
    "RouteSettings",
    "SseFramer",
    "StreamChunk",
    "StreamDecoder",
    "TextBlock",
    "TextDelta",
    "Tool",
    "ToolCallBlock",
    "ToolCallDelta",
    "ToolChoice",
    "ToolResultBlock",
    "Usage",
    "UsageChunk",
    "WireRequest",
    "__version__",
    "assemble",
    "check_grammar",
    "classify",
    "honour_only",
    "load_adapter",
]
