"""What a company policy adds to start-up, and how `check` grows with a config."""

import subprocess
import time
from pathlib import Path

from measure import report, require

POLICY = """hosts = ["*.shop.example"]
forbid = ["unguarded-write", "trusted-documents", "raised-bits"]
require = ["lock", "signatures", "audit"]
capabilities = ["model:*", "tool:*", "effect:write"]
limits.cost_usd = 0.5
"""

AGENT = """
[tools.refund{number}]
effect = "write"
url = "https://api.shop.example/refunds/{number}"
input_schema.properties = {{ order.type = "string", amount.type = "number" }}
approval = "never"
bounds = {{ amount.maximum = 50, order.from = ["input"] }}

[agents.desk{number}]
instructions = "Refund the order that the mail asks about."
allow = ["tool:refund{number}", "effect:write"]
output_schema.properties.refunded.type = "boolean"
"""


def locked_config(lazaret: Path, scratch: Path, agents: int) -> Path:
    """Each agent has a write with no approval, so the policy has to look at every one."""
    tools = "".join(f', "tool:refund{number}"' for number in range(agents))
    text = f'scope.allow = ["model:default", "effect:write"{tools}]\nlimits.cost_usd = 0.1\n'
    text += 'models.default = { api = "scripted", replies = [{ text = "{}" }] }\n'
    config = scratch / f"agents{agents}.toml"
    config.write_text(text + "".join(AGENT.format(number=number) for number in range(agents)))
    subprocess.run([lazaret, "lock", "--config", config], check=True, capture_output=True)
    return config


def milliseconds(*command: str | Path) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True)
    require(done.returncode == 0, f"{command[1]} failed: {(done.stdout + done.stderr).decode()}")
    return (time.perf_counter() - started) * 1e3


def policy(lazaret: Path, mail: Path, scratch: Path) -> None:
    (rules := scratch / "policy.toml").write_text(POLICY)
    few, many = locked_config(lazaret, scratch, 20), locked_config(lazaret, scratch, 200)

    def start(*flags: str | Path) -> float:
        return milliseconds(lazaret, "run", "desk0", mail, "--config", few, *flags)

    start()
    held, free = zip(*((start("--policy", rules), start()) for _ in range(101)), strict=True)
    report("one mail under a config of 20 agents, with a policy / without", (held, free), "ms", at_most=1.05)

    def check(config: Path) -> float:
        return milliseconds(lazaret, "check", "--config", config, "--policy", rules)

    large, small = zip(*((check(many), check(few)) for _ in range(15)), strict=True)
    report("`check` on 200 agents / on 20", (large, small), "ms", at_most=12)
