"""A scripted model for Bio-Search. Like a real one, it sees the prompt and the tool replies."""

import json
import re

SECTION = re.compile(r'"(.*)".* have a section labelled ([A-Z ]+)\?', re.DOTALL)


def next_message(messages) -> dict:
    """The assistant's next message, in OpenAI's form."""
    question = next(m["content"] for m in messages if m["role"] == "user")
    replies = [json.loads(m["content"]) for m in messages if m["role"] == "tool"]

    if about_section := SECTION.search(question):
        query, section = about_section.groups()
        if not replies:
            return _call(replies, "search_abstracts", query=[query])
        if len(replies) == 1:
            return _call(replies, "get_abstract", pmid=[replies[0][0]["pmid"]])
        return _verdict(section in replies[1]["section_labels"])

    if not replies:
        tool = "get_mesh_terms" if "MeSH" in question else "get_abstract"
        return _call(replies, tool, pmid=re.findall(r"PMID (\d+)", question))
    if "How many paragraphs" in question:
        return _answer(replies[0]["num_paragraphs"])
    first, second = replies
    if "MeSH" in question:
        return _verdict(set(first["mesh_terms"]) & set(second["mesh_terms"]))
    return _verdict(first["final_decision"] == second["final_decision"])


def _call(replies, tool, **values):
    """One call for each value of the tool's one parameter."""
    ((parameter, each),) = values.items()
    calls = [
        {
            "id": f"call_{number}",
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps({parameter: value})},
        }
        for number, value in enumerate(each, len(replies))
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def _verdict(holds):
    return _answer("yes" if holds else "no")


def _answer(answer):
    return {"role": "assistant", "content": f"The answer is \\boxed{{{answer}}}."}
