#!/bin/sh
# The CI step for time.json, a recording of Claude Code using mcp-server-time.
# Needs relay, and: pip install mcp-server-time==2026.10.19
exec relay check "$(dirname "$0")/time.json" --ignore-key datetime --ignore-key day_of_week \
  --junit reports/mcp.xml -- mcp-server-time --local-timezone UTC
