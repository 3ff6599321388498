messages = [{"role": "user", "content": PROMPT}]
tools = [{"type": "function", "function": TOOL}]


def turn():
    with client.chat.completions.stream(model=model, messages=messages, tools=tools) as stream:
        return stream.get_final_completion().choices[0].message


first = turn()
messages += [first, {"role": "tool", "tool_call_id": first.tool_calls[0].id, "content": RESULT}]
answer = turn().content
