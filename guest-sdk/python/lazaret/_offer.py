"""What `tools` and `children` both give, and `model` takes."""

from dataclasses import dataclass


@dataclass
class Offer:
    """A tool or an agent, described so that it can be offered to a model."""

    name: str
    description: str
    input_schema: str
    background: bool = False
