import json

import pytest

from adapters import (
    CallOptions,
    Message,
    NativeFields,
    ProviderBlock,
    TextBlock,
    ToolCallBlock,
    ToolResultBlock,
    redact,
)

# Put together here, so that no scanner takes this file for a leak.
PEM = "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIBOg+/\nIBAAJB==\n-----END RSA PRIVATE KEY-----"
SECRETS = [
    "AKIA" + "ABCDEFGH23456789",
    "sk-ant-" + "api03-Ab1_" * 5,
    "sk-" + "0a1b2c3d" * 4,
    "ghp_" + "aB3" * 12,
    "AIza" + "Sy0-_" * 7,
    "xoxb-" + "1234-5678-aBcD",
    "sk_live_" + "aB3d" * 6,
    "eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxIn0.c2lnbmF0dXJl",
    PEM,
]


async def sent(*messages, **fields):
    seen = []

    async def provider(options):
        seen.append(options)
        yield

    options = CallOptions(provider="p", model="m", messages=[*messages], **fields)
    async for _ in redact(options, provider):
        pass
    return seen[0]


@pytest.mark.parametrize("secret", SECRETS, ids=lambda secret: secret[:6])
async def test_a_credential_is_masked_wherever_it_stands(secret):
    text = f"before\n{secret} after"
    options = await sent(
        Message.of("system", text),
        Message("assistant", [ToolCallBlock("1", "write", json.dumps({"file": text}))]),
        Message("tool", [ToolResultBlock("1", [TextBlock(text)])]),
    )
    system, assistant, tool = options.messages
    (name,) = options.omissions.names
    masked = f"before\n[redacted:{name.removeprefix('redact.')}] after"
    assert system.text == tool.content[0].text == masked
    assert json.loads(assistant.tool_calls[0].arguments) == {"file": masked}


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgres://ada:s3cret@db/x", "postgres://ada:[redacted]@db/x"),
        ("AWS_SECRET_ACCESS_KEY=" + "aB3/" * 10 + "\n", "AWS_SECRET_ACCESS_KEY=[redacted]\n"),
        ('"SecretAccessKey":   "' + "aB3/" * 10, '"SecretAccessKey":   "[redacted]'),
        (r"postgres:\/\/ada:s3cret@db", r"postgres:\/\/ada:[redacted]@db"),
    ],
)
async def test_a_password_is_known_by_what_stands_before_it(text, masked):
    assert (await sent(Message.of("user", text))).messages[0].text == masked


@pytest.mark.parametrize(
    "text",
    [
        "a task-force-for-2024-and-beyond",
        "sk-learn-is-a-library-for-this",
        "http://db:80/a@b",
        "en-sk-Translation-Memory-2024",
        "msk-Cluster-of-the-data-team",
    ],
)
async def test_other_text_is_left_alone(text):
    options = await sent(Message.of("user", text))
    assert (options.messages[0].text, options.omissions.names) == (text, [])


async def test_blocks_and_fields_that_pass_unread_are_masked_too():
    secret = SECRETS[0]
    data = {"content": [{"text": secret}], "encrypted_content": SECRETS[1]}
    found = ProviderBlock("messages", data, stand_in=(TextBlock(secret),))
    options = await sent(
        Message("tool", [ToolResultBlock("1", [found])]), extra={"prediction": {"content": secret}}
    )
    assert secret not in repr(options) and SECRETS[1] in repr(options)


@pytest.mark.parametrize("secret", SECRETS, ids=lambda secret: secret[:6])
@pytest.mark.parametrize("before", ["\n-", "${KEY:-", "\x1b[01;31m", "\x1b[m-", "key%3D", "密钥"])
@pytest.mark.parametrize("written", [str, json.dumps])
async def test_what_tools_print_before_a_credential_does_not_hide_it(secret, before, written):
    options = await sent(Message.of("user", written(before + secret)))
    (name,) = options.omissions.names
    masked = f"{before}[redacted:{name.removeprefix('redact.')}]"
    assert options.messages[0].text == written(masked)


@pytest.mark.parametrize("margin", ["", "-", "    12→", "12\t", "12 | ", "> ", "# "])
async def test_no_line_of_a_private_key_is_left(margin):
    text, masked = PEM.replace("\n", f"\n{margin}"), "[redacted:private_key]"
    # A file in JSON is escaped again as the argument of a tool.
    for _ in range(3):
        assert (await sent(Message.of("user", text))).messages[0].text == masked
        text, masked = json.dumps(text), json.dumps(masked)


@pytest.mark.parametrize("secret", [*SECRETS, "db://ada:secret@"], ids=lambda secret: secret[:6])
async def test_a_credential_is_masked_however_parts_split_it(secret):
    whole = (await sent(Message.of("user", f"Use {secret} now"))).messages[0].text
    for pieces in ([secret[:9], secret[9:]], [secret[:-8], secret[-8:]], [*secret]):
        blocks = [TextBlock(text) for text in ("Use ", *pieces, " now")]
        assert (await sent(Message("user", blocks))).messages[0].text == whole


async def test_the_part_behind_a_credential_keeps_its_first_word():
    options = await sent(Message("user", [TextBlock(SECRETS[1]), TextBlock("What is it?")]))
    assert options.messages[0].text == "[redacted:api_key]What is it?"


async def test_the_fields_of_one_dialect_are_masked_but_for_the_tokens_of_tools():
    servers = [{"authorization_token": SECRETS[3]}]
    fields = {"prediction": {"content": SECRETS[0]}, "mcp_servers": servers}
    options = await sent(native=NativeFields("messages", fields))
    assert options.native.fields == fields | {"prediction": {"content": "[redacted:aws_key]"}}
