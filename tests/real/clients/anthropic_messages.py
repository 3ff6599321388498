messages = [{"role": "user", "content": PROMPT}]
tools = [{"name": TOOL["name"], "input_schema": TOOL["parameters"]}]


def turn():
    request = {"model": model, "messages": messages, "tools": tools, "max_tokens": 96}
    with client.messages.stream(**request) as stream:
        return stream.get_final_message().content


blocks = turn()
[use] = [block for block in blocks if block.type == "tool_use"]
result = {"type": "tool_result", "tool_use_id": use.id, "content": RESULT}
messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]
answer = turn()[-1].text
