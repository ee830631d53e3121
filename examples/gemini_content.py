"""Gemini, which calls a guarded tool by itself. Needs `google-genai` and GEMINI_API_KEY."""

from google import genai

import brakeline

gemini = brakeline.guard(genai.Client())


@brakeline.tool
def search(query: str) -> str:
    """Searches the help."""
    return "Refunds take five days." if "refund" in query.lower() else "[]"


def support(question: str) -> str | None:
    return gemini.models.generate_content(model="gemini-2.5-flash", contents=question, config={"tools": [search]}).text


with brakeline.Client().session(tenant="acme", agent="support-bot") as session:
    print(session.run(support, "How long does a refund take?"))
