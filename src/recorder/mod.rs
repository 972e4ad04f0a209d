//! Records, replays, checks and compares MCP sessions.
