//! The loop that imports `model`, `tools` and `files`.

lazaret_agent_prompt::variant!(Tools, Files);
