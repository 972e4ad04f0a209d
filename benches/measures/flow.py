"""A long flow of instant tasks against one a tenth as long."""

import json
from collections.abc import Iterator
from statistics import median

from sandbox import Sandbox
from table import Row, Target, check

FEW, MANY = 26, 256

# For each shape, how many steps need one step, and the task of a step.
SHAPES = {
    "in a chain": (1, "it"),
    "in a tree": (4, "it"),
    "in a chain, each adding a file": (1, "edit {step}"),
}


def measure(box: Sandbox) -> Iterator[Row]:
    box.write("work/README", "A small project.\n")
    box.run(["git", "init", "--quiet"])
    box.run(["git", "add", "--all"])

    def run(shape: str, count: int) -> float:
        fan, task = SHAPES[shape]
        needs = [[f"s{(step - 1) // fan}"] if step else [] for step in range(count)]
        tasks = []
        for step in range(count):
            # The fake CLI reads only the first line, so the earlier answer has to come after that.
            lines = [task.format(step=step), *("{{steps." + need + ".output}}" for need in needs[step])]
            tasks.append({"id": f"s{step}", "needs": needs[step], "prompt": "\n".join(lines)})
        took, reply = box.time_relay("flow", "--json", box.write("flow.yaml", json.dumps({"tasks": tasks})))
        check([item["status"] for item in reply["items"]] == ["success"] * count, reply)
        if "edit" in task:
            check(len(reply["files_changed"]) == count, reply["files_changed"])
            box.run([box.relay, "runs", "undo"])
        return took

    for shape in SHAPES:
        # The long flow is itself a sum of many steps, so it runs once, between the short ones.
        first, many, *others = (run(shape, count) for count in (FEW, MANY, FEW, FEW))
        few = median([first, *others])
        yield Row(f"A flow of {MANY} steps {shape}", many, "ms", (f"{FEW}", few), Target(12, on_ratio=True))
