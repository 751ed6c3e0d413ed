//! Reads the billed token counts from a provider's reply.

use serde_json::Value;

use crate::model::Api;
use crate::model::completion::Usage;

/// Parses a reply's `usage`. No prompt is empty, so zero input tokens marks the counts as incomplete.
pub(in crate::model) fn read(api: Api, usage: &Value) -> Usage {
    let counted = match api {
        Api::OpenAiChat => openai(usage, "prompt_tokens", "completion_tokens"),
        Api::OpenAiResponses => openai(usage, "input_tokens", "output_tokens"),
        Api::Anthropic => anthropic(usage),
    };
    Usage { is_complete: counted.is_complete && counted.input > 0, ..counted }
}

fn openai(usage: &Value, input_field: &str, output_field: &str) -> Usage {
    let detail = |field: &str, name: &str| usage[format!("{field}_details")][name].as_u64();
    let [input, output] = [input_field, output_field].map(|it| usage[it].as_u64().unwrap_or(0));
    // xAI and Gemini leave reasoning out of the output, and count it in the total.
    let by_total = usage["total_tokens"].as_u64().unwrap_or(0).saturating_sub(input);
    let reasoning_apart = detail(output_field, "reasoning_tokens").filter(|it| *it > output);
    Usage {
        is_complete: usage[output_field].is_u64(),
        input,
        cached: detail(input_field, "cached_tokens").unwrap_or(0),
        cache_writes: detail(input_field, "cache_write_tokens").unwrap_or(0),
        output: output.saturating_add(reasoning_apart.unwrap_or(0)).max(by_total),
    }
}

/// Anthropic alone counts cached tokens apart from the rest of the input.
fn anthropic(usage: &Value) -> Usage {
    let count = |field: &str| usage[field].as_u64().unwrap_or(0);
    let (cached, cache_writes) =
        (count("cache_read_input_tokens"), count("cache_creation_input_tokens"));
    let input = count("input_tokens").saturating_add(cached).saturating_add(cache_writes);
    let is_complete = usage["output_tokens"].is_u64();
    Usage { input, cached, cache_writes, output: count("output_tokens"), is_complete }
}
