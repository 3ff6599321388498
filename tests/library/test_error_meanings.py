"""An error is read by its meaning, whatever its status and its exact words."""

import pytest

from adapters.http.errors import classify, is_error_body


def read(status, message, code=None):
    return classify({"error": {"message": message, "code": code}}, status)


OVERFLOWS = [
    "Prompt exceeds max length",
    "Input token length too long",
    "Range of input length should be [1, 98304]",
    "prompt tokens + max_tokens exceeds the model specification",
    "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4097",
    "Input validation error: `inputs` must have less than 4096 tokens. Given: 5000",
    "Input length 9001 exceeds the maximum allowed input length of 9000 tokens.",
    "The input (9001 tokens) is longer than the model's context length (9000 tokens).",
    "Your input exceeds this model's context window.",
    "prompt token count of 9001 exceeds the limit of 9000",
    "tokens in request more than max tokens allowed",
    "total tokens exceeds the model's max of 4096",
    "too many tokens: size limit exceeded by 11 tokens",
    "invalid params, context window exceeds limit",
    "Context size has been exceeded.",
    "The number of tokens to keep from the initial prompt is greater than the context length",
    "Prompt contains 9001 tokens, too large for model with 9000 maximum context length",
    "The decoder prompt (length 9001) is longer than the maximum model length of 9000.",
    "Input is too long for requested model.",
    "Your request exceeded model token limit: 9000",
    "Total message token length exceed model limit (9000 tokens).",
    "Input tokens exceed the configured limit of 9000 tokens.",
    "Requested token count exceeds the model's maximum context length of 9000 tokens.",
    "Please reduce the length of the messages or completion.",
    "This conversation is too long.",
    "Prompt 超长",
    "Invalid request: total message size 5943865 exceeds limit 2097152",
    "Cannot truncate prompt with n_keep (9001) >= n_ctx (4096)",
    "Total tokens of image and text exceed max message tokens.",
    "max_tokens must be at least 1, got -186.",
    "The model only supports up to 9000. Reduce the input token count and try again.",
    "Prompt has 9001 tokens, but the configured context size is 9000 tokens",
    "The prompt is 9001 tokens long, which exceeds the limit of 9000",
    "Request body too large for gpt-4o model. Max size: 8000 tokens.",
    "The prompt doesn't fit in the context window",
]


@pytest.mark.parametrize("status", [400, 403, 413, 422, 500, None])
def test_an_overflow_is_one_in_any_words_and_at_any_status(status):
    codes = {message: read(status, message).code for message in OVERFLOWS}
    assert codes == dict.fromkeys(OVERFLOWS, "CONTEXT_WINDOW_EXCEEDED")


@pytest.mark.parametrize(
    "message",
    [
        "Invalid 'tools[0].function.name': string too long. Expected maximum length 64.",
        "Invalid 'input[3].call_id': string too long. Expected a string with maximum length 64.",
        "Invalid 'prompt_cache_key': string too long.",
        "The prompt cache key exceeds max length",
        "Invalid input: the tool name is too long",
        "Input image exceeds the maximum size of 5 MB",
        "messages.1.content.0.image.source.base64: image exceeds 5 MB maximum",
        "max_tokens is too large: 99999. This model supports at most 16384 completion tokens.",
        "max_tokens=99999 cannot be greater than max_model_len=32768",
        "max_tokens: Input should be less than or equal to 8192",
        "Request exceeds the maximum allowed number of bytes.",
        "Stop sequence is too long",
        "Invalid request: max_tokens exceeds the model token limit of 8192",
        "max_tokens must be at least 1, got 0.",
        "The input does not fit the schema.",
        "The model parameter `top_k` has been removed.",
        "Invalid schema for function 'rate_limit'",
        "Invalid model output format",
        "The model parameter `top_k` is not supported.",
        "This model does not support images.",
    ],
)
def test_another_fields_fault_stays_a_bad_request(message):
    failure = read(400, message)
    assert (failure.code, failure.status) == ("INVALID_REQUEST", 400)


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("No.", "model_decommissioned"),
        ("No.", "model_not_supported"),
        ("No.", 1211),
        ("Invalid model: m", None),
        ("invalid model ID", None),
        ("acme/m is not a valid model ID", None),
        ("Model Not Exist", None),
        ("No such model @cf/m or task", None),
        ("Unknown model m-1", None),
        ("Model 'm' is unknown", None),
        ("model 'm' was removed on September 15, 2025.", None),
        ("This model version has reached the end of its life.", None),
        ("The requested model 'm' is not supported by any provider you have enabled.", None),
        ("No model found: m", None),
        ("Model not found: m", None),
        ("The model `m` does not exist.", None),
        ("The model `m` has been deprecated.", None),
        ("The requested model is not supported.", None),
        ("The provided model identifier is invalid.", None),
        ("The supported API model names are a or b, but you passed m.", None),
    ],
)
def test_a_missing_model_is_a_404(message, code):
    failure = read(400, message, code)
    assert (failure.code, failure.status) == ("INVALID_REQUEST", 404)


@pytest.mark.parametrize(
    ("status", "message", "code", "meant", "permanent"),
    [
        (413, "Limit 6000, Requested 9000", "rate_limit_exceeded", "RATE_LIMIT", True),
        (413, "Request Entity Too Large", None, "INVALID_REQUEST", False),
        (400, "Slow down.", "Throttling.RateQuota", "RATE_LIMIT", False),
        (403, "Slow down.", "RateLimitReached", "RATE_LIMIT", False),
        (500, "Slow down.", 429, "RATE_LIMIT", False),
        (400, "Rate limit exceeded.", None, "RATE_LIMIT", False),
        (429, "Too many tokens, please wait before trying again.", None, "RATE_LIMIT", False),
        (429, "Allocated quota exceeded.", "insufficient_quota", "RATE_LIMIT", False),
        (429, "Check your balance.", "exceeded_current_quota_error", "QUOTA", False),
        (403, "Your team has used all available credits.", None, "QUOTA", False),
        (400, "Access denied.", "Arrearage", "QUOTA", False),
        (429, "Recharge.", "1113", "QUOTA", False),
        (429, "Weekly limit exhausted.", "1310", "QUOTA", False),
        (429, "Free allocated quota exceeded.", "Throttling.AllocationQuota", "QUOTA", False),
        (None, "High concurrency.", "1302", "RATE_LIMIT", False),
        (498, "No flex capacity.", None, "SERVER", False),
        (424, "Try again.", None, "SERVER", False),
        (500, "context deadline exceeded", None, "SERVER", False),
        (503, "Model not found", None, "SERVER", False),
    ],
)
def test_the_code_says_more_than_the_status(status, message, code, meant, permanent):
    failure = read(status, message, code)
    assert (failure.code, failure.permanent) == (meant, permanent)


@pytest.mark.parametrize(
    "body",
    [
        b'{"code": 1113, "msg": "Insufficient balance", "success": false}',
        b'{"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}}',
    ],
)
def test_an_error_may_come_with_a_200(body):
    assert is_error_body(body) and classify(body).code == "QUOTA"


def test_a_404_that_is_not_about_the_model_points_at_the_address():
    assert classify(b'{"detail": "Not Found"}', 404).message == (
        "Not Found. Check the route's `base_url`."
    )
    assert read(404, "No such model.").message == "No such model."
    assert read(404, "Gone.", "DeploymentNotFound").message == "Gone."
