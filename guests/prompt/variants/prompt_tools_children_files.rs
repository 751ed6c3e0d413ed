//! The loop that imports `model`, `tools`, `children` and `files`.

lazaret_agent_prompt::variant!(Tools, Children, Files);
