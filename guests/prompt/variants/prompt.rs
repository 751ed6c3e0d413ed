//! The loop that imports `model` alone.

lazaret_agent_prompt::variant!();
