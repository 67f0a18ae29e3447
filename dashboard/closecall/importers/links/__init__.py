"""The tracing tools' APIs. Each gives records for `importers.traces` to read, and calls only its link's URL."""

from closecall.importers.links.langfuse import Langfuse
from closecall.importers.links.langsmith import LangSmith
from closecall.importers.links.phoenix import Phoenix
from closecall.importers.links.tool import Tool
from closecall.model.links import ToolName

TOOLS: dict[ToolName, type[Tool]] = {"langfuse": Langfuse, "phoenix": Phoenix, "langsmith": LangSmith}
