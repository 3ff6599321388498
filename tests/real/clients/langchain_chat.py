from langchain_core.messages import HumanMessage, ToolMessage

messages = [HumanMessage(PROMPT)]


def turn():
    first, *rest = model.bind_tools([TOOL]).stream(messages)
    return sum(rest, first)


asking = turn()
messages += [asking, ToolMessage(RESULT, tool_call_id=asking.tool_calls[0]["id"])]
answer = turn().text
