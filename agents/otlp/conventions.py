"""The attributes of OpenTelemetry's GenAI conventions and of OpenInference. The first name present wins."""

OPERATION = ("gen_ai.operation.name", "openinference.span.kind")
KINDS = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "embeddings", "llm", "embedding"), "llm"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
}

TENANT = ("brakeline.tenant",)
SESSION = ("brakeline.session", "gen_ai.conversation.id", "session.id")
AGENT = ("brakeline.agent", "gen_ai.agent.name", "agent.name")
SERVICE = ("service.name",)
INSTANCE = ("service.instance.id",)
VERSION = ("service.version",)

REQUEST_MODEL = ("gen_ai.request.model",)
MODEL = ("gen_ai.response.model", "llm.model_name", "embedding.model_name")
PARAMETERS = ("llm.invocation_parameters", "embedding.invocation_parameters")
PROVIDER = ("gen_ai.provider.name", "gen_ai.system", "llm.provider", "llm.system")
RESPONSE_ID = ("gen_ai.response.id",)
SERVICE_TIER = ("openai.response.service_tier", "gen_ai.openai.response.service_tier")
PROMPT = ("gen_ai.input.messages", "input.value")
REPLY = ("gen_ai.output.messages", "output.value")
USAGE = {
    "input_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    "cache_read_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "gen_ai.usage.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "cache_write_1h_tokens": (
        "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
        "gen_ai.usage.details.ephemeral_1h_input_tokens",
    ),
    "reasoning_tokens": (
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.details.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
    ),
}

TOOL = ("gen_ai.tool.name", "tool.name")
ARGUMENTS = ("gen_ai.tool.call.arguments", "input.value")
RESULT = ("gen_ai.tool.call.result", "output.value")

HTTP_STATUS = ("http.response.status_code", "http.status_code")
ERROR_TYPE = ("error.type",)

# What OpenInference puts in the place of content that it was told to hide.
HIDDEN = "__REDACTED__"

WANTED = frozenset().union(
    *(OPERATION, TENANT, SESSION, AGENT, SERVICE, VERSION, REQUEST_MODEL, MODEL, PARAMETERS, PROVIDER, RESPONSE_ID),
    *(INSTANCE, SERVICE_TIER, PROMPT, REPLY, *USAGE.values(), TOOL, ARGUMENTS, RESULT, HTTP_STATUS, ERROR_TYPE),
)
