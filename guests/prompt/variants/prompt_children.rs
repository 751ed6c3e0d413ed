//! The loop that imports `model` and `children`.

lazaret_agent_prompt::variant!(Children);
