"""A LangGraph graph built by hand. Needs `langgraph`, `langchain-openai` and OPENAI_API_KEY."""

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import brakeline
from brakeline.integrations.langgraph import answer_on_stop


def search(query: str) -> str:
    """Searches the help."""
    return "Refunds take five days." if "refund" in query.lower() else "[]"


model = brakeline.guard(ChatOpenAI(model="gpt-4o-mini")).bind_tools([search])


@answer_on_stop
def think(state: MessagesState) -> MessagesState:
    return {"messages": [model.invoke(state["messages"])]}


builder = StateGraph(MessagesState).add_node(think).add_node("tools", brakeline.guard(ToolNode([search])))
builder.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
graph = builder.compile()

with brakeline.Client().session(tenant="acme", agent="support-bot"):
    print(graph.invoke({"messages": "How long does a refund take?"})["messages"][-1].text)
