items = [{"role": "user", "content": PROMPT}]
tools = [{"type": "function", **TOOL}]


def turn():
    with client.responses.stream(model=model, input=items, tools=tools) as stream:
        return stream.get_final_response()


items += turn().output
[call] = [item for item in items[1:] if item.type == "function_call"]
items.append({"type": "function_call_output", "call_id": call.call_id, "output": RESULT})
answer = turn().output_text
