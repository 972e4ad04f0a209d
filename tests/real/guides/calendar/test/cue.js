// Holds the tests while ~/hold exists, and prints ~/retry, which scripts the round after a failure.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { setTimeout } from "node:timers/promises";

while (existsSync(`${homedir()}/hold`)) await setTimeout(50);
if (existsSync(`${homedir()}/retry`)) console.log(readFileSync(`${homedir()}/retry`, "utf8"));
