//! The loop that imports `model`, `children` and `files`.

lazaret_agent_prompt::variant!(Children, Files);
