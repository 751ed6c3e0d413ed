//! The loop that imports `model` and `files`.

lazaret_agent_prompt::variant!(Files);
