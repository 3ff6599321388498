import asyncio

from agents import Agent, Runner, function_tool


@function_tool(name_override=TOOL["name"])
def look_up(city: str) -> str:
    return RESULT


async def converse():
    run = Runner.run_streamed(Agent(name="Helper", model=model, tools=[look_up]), PROMPT)
    async with client:
        async for _ in run.stream_events():
            pass
    return run.final_output


answer = asyncio.run(converse())
