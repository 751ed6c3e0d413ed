//! The loop that imports `model`, `tools` and `children`.

lazaret_agent_prompt::variant!(Tools, Children);
