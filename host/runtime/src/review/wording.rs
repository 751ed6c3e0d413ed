//! What each capability allows, in plain words.

/// Describes a capability. Also accepts placeholder forms such as `model:NAME`.
pub(super) fn allows(capability: &str) -> String {
    let named = |name: &str, kind: &str| match name {
        "NAME" => format!("any {kind} that it is granted"),
        name => format!("the {kind} `{name}`"),
    };
    let plain = match capability.split(':').collect::<Vec<_>>().as_slice() {
        ["agent", "delegate"] => "start other agents, on its own budget and with no more rights",
        ["model", name] => {
            return format!("send any text to {}, and spend money on it", named(name, "model"));
        }
        ["tool", name] => return format!("call {}", named(name, "tool")),
        ["agent", name] => return format!("start {}", named(name, "agent")),
        ["files", "NAME", _] => "read or write files in any folder that it is granted",
        ["files", name, "read"] => return format!("list and read {}", named(name, "folder")),
        ["files", name, _] => {
            return format!("create and replace files in {}", named(name, "folder"));
        }
        ["effect", "read"] => "call those of its tools that only look things up",
        ["effect", "write"] => "change data or send messages, through its tools and folders",
        ["effect", "host"] => "act on a machine, through its tools",
        ["text", "unseal"] => "read the untrusted text behind a handle, which taints it",
        ["text", "select"] => {
            "take handles apart, and learn closed values from them up to its `revealed_bits`"
        }
        ["wasi", "inert"] => "use WASI with no files, sockets, environment or real clock behind it",
        ["log"] => "write lines that only the operator sees",
        ["clock"] => "read the time of day",
        ["random"] => "get unpredictable bytes",
        ["parts"] => "hand attachments back to be read; only the built-in readers get this",
        _ => "nothing",
    };
    plain.to_owned()
}
