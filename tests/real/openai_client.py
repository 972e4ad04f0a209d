"""Uses `relay serve` as a program written for OpenAI would. The models behind it are scripted."""

import openai
import pydantic


class Verdict(pydantic.BaseModel):
    ok: bool


def say(text):
    return [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]


client = openai.OpenAI()
assert {"claude/claude-opus-5-5", "codex", "reviewer"} <= {m.id for m in client.models.list()}

for model in ["lmstudio/any", "claude/claude-opus-5-5"]:
    reply = client.chat.completions.create(model=model, messages=say("MOCK:SAY Hello there"))
    assert reply.choices[0].message.content == "Hello there", reply
    assert (reply.choices[0].finish_reason, reply.usage.total_tokens) == ("stop", 18), reply

    with client.chat.completions.stream(
        model=model, messages=say("MOCK:SAY Hello there"), stream_options={"include_usage": True}
    ) as stream:
        deltas = [event.delta for event in stream if event.type == "content.delta" and event.delta]
        final = stream.get_final_completion()
    assert deltas == ["Hello", " there"], deltas
    assert (final.choices[0].finish_reason, final.usage.total_tokens) == ("stop", 18), final

parsed = client.chat.completions.parse(
    model="lmstudio/any", messages=say('MOCK:SAY {"ok": true}'), response_format=Verdict
)
assert parsed.choices[0].message.parsed == Verdict(ok=True), parsed

for error, options, model in [
    (openai.NotFoundError, {}, "nothing"),
    (openai.AuthenticationError, {"api_key": "wrong"}, "codex"),
]:
    try:
        client.with_options(**options).chat.completions.create(model=model, messages=say("hi"))
    except error:
        continue
    raise AssertionError(f"{error.__name__} was not raised")
