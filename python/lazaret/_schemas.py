"""JSON Schemas from Pydantic's types. Importing this imports Pydantic, which is slow."""

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import DatetimeSchema

DAY_AND_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6})?)?"
OFFSET = "(Z|[+-][0-9]{2}:[0-9]{2})"


class Generator(GenerateJsonSchema):
    def datetime_schema(self, schema: DatetimeSchema) -> JsonSchemaValue:
        """The format `date-time` requires an offset, which a document seldom gives."""
        zone = schema.get("tz_constraint")
        offset = "" if zone == "naive" else f"{OFFSET}?" if zone is None else OFFSET
        return {"type": "string", "pattern": f"^{DAY_AND_TIME}{offset}$"}
