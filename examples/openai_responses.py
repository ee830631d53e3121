"""An async stream from OpenAI's Responses API, which a kill cuts short. Needs `openai` and OPENAI_API_KEY."""

import asyncio

from openai import AsyncOpenAI

import brakeline

llm = brakeline.guard(AsyncOpenAI())


async def main() -> None:
    async with llm, brakeline.AsyncClient().session(tenant="acme", agent="support-bot"):
        try:
            question = "How long does a refund take?"
            async for event in await llm.responses.create(model="gpt-4o-mini", input=question, stream=True):
                if event.type == "response.output_text.delta":
                    print(event.delta, end="", flush=True)
        except brakeline.Stopped as stopped:
            print(stopped.closing_message)


asyncio.run(main())
