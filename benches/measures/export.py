"""Reading a long recording back."""

from collections.abc import Iterator
from functools import partial

from clients import line
from measures.recorder import SERVER, call_params
from sandbox import Sandbox
from table import Row, check, interleaved

SHORT, LONG = 20_000, 200_000


def measure(box: Sandbox) -> Iterator[Row]:
    for messages in (SHORT, LONG):
        requests = b"".join(line("tools/call", call_params(number), number) for number in range(messages // 2))
        box.run([box.relay, "record", f"--name={messages}", "--", *SERVER], requests)

    def export(messages: int) -> float:
        took, exported = box.time_relay("recordings", "export", str(messages))
        check(len(exported["messages"]) == messages, exported["session"])
        return took

    def show(messages: int) -> float:
        took, shown = box.time_relay("recordings", "show", "--json", str(messages))
        check(sum(call["response"] is not None for call in shown["calls"]) == messages // 2, shown["session"])
        return took

    for work in (export, show):
        short, long = interleaved(3, partial(work, SHORT), partial(work, LONG), warm_up=0)
        yield Row(f"`recordings {work.__name__}`, {LONG:,} messages", long, "ms", (f"{SHORT:,}", short))
