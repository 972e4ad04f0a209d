import assert from "node:assert";
import test from "node:test";
import { isLeap } from "../dates.js";

test("centuries", () => {
  assert(!isLeap(1900));
  assert(isLeap(2000));
});
