"""The exceptions. An input that fails is not one of them: it has a result."""


class LazaretError(Exception):
    """The base of the others."""


class ConfigError(LazaretError):
    """The config, its lock or one of the tools cannot be used."""


class RequestError(LazaretError, ValueError):
    """A call cannot work on any document, as when it names an agent that does not exist."""


class ProcessError(LazaretError):
    """Lazaret's process ended during a call. A write that the call had begun may have taken effect."""
