"""A Pydantic AI agent that decides about a mail which it never sees. Lazaret reads the mail for it.

usage: quarantine.py MODEL CONFIG MAIL, where MODEL is one of Pydantic AI's, such as `test`
"""

import asyncio
import sys
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic_ai import Agent, RunContext

import lazaret


class Claim(BaseModel):
    wants: Literal["refund", "exchange", "information", "nothing"]
    order: str | None = Field(default=None, pattern="^[0-9]{5}$")
    note: str = Field(max_length=200)


@dataclass
class Case:
    runtime: lazaret.Runtime
    mail: str


desk = Agent(deps_type=Case, instructions="Read the mail, and say what the desk should do next.")


@desk.tool
async def read_mail(context: RunContext[Case]) -> Any:
    """Says what the customer wants."""
    result = await context.deps.runtime.arun("extract", context.deps.mail, schema=Claim)
    # `note` is free text, in which the sender could give this agent orders. `closed` leaves it out.
    return result.closed() if result.ok else {"status": result.status}


async def main(model: str, config: str, mail: str) -> None:
    async with lazaret.Runtime(config) as runtime:
        answer = await desk.run("A new mail has arrived.", model=model, deps=Case(runtime, mail))
    print(answer.output)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
