//! The loop that imports `model` and `tools`.

lazaret_agent_prompt::variant!(Tools);
