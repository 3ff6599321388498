import asyncio

from pydantic_ai import Agent

agent = Agent(model)


@agent.tool_plain(name=TOOL["name"])
def look_up(city: str) -> str:
    return RESULT


async def converse():
    async with weir.client, agent.run_stream(PROMPT) as run:
        return await run.get_output()


answer = asyncio.run(converse())
