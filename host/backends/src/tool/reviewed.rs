//! Tools and servers as a lock records them. Each pattern names every field, so that none is missed.

use lazaret_core::Timeout;
use lazaret_core::quota::Quota;
use lazaret_core::reply::ReplyRules;
use lazaret_engine::Sha;
use lazaret_kernel::ToolRules;
use serde_json::{Value, json};

use super::endpoint::Headers;
use super::server::{Program, Transport};
use super::{Server, Tool, ToolSource};
use crate::reviewed::{readable, reviewed_rules, schema_text, unless_empty, without_secrets};

impl Tool {
    #[doc(hidden)]
    pub fn reviewed(&self) -> Value {
        let ToolRules {
            effect,
            description,
            input_schema,
            output_schema,
            account_argument,
            classification,
            approval,
            sends_data_out,
            is_trusted,
            sealed_arguments,
            bounds,
            rules,
            quotas,
            timeout,
            max_result_size,
            as_document,
            is_shared,
            reply,
        } = &self.rules;
        let mut all = json!({
            "effect": effect, "approval": approval, "bounds": bounds,
            "rules": reviewed_rules(rules), "quotas": unless_empty(&Vec::from_iter(quotas.iter().map(quota))),
            "description": description.as_deref().map(readable),
            "input_schema": schema_text(input_schema), "output_schema": schema_text(output_schema),
            "account_argument": account_argument, "classification": classification,
            "sends_data_out": sends_data_out, "trusted": is_trusted, "shared": is_shared,
            "sealed_arguments": unless_empty(sealed_arguments), "as_document": as_document,
            "timeout": Timeout(*timeout).to_string(), "max_result_size": max_result_size.to_string(),
        });
        if let Some(ReplyRules { mailbox, is_draft, allows_unverified, contact_forms }) = reply {
            (all["mailbox"], all["draft"]) = (json!(mailbox), json!(is_draft));
            all["unverified_senders"] = json!(allows_unverified);
            all["contact_forms"] = json!(unless_empty(contact_forms));
        }
        match &self.source {
            ToolSource::Reply => {}
            ToolSource::Function(_) => all["function"] = true.into(),
            ToolSource::Http(endpoint) => {
                all["url"] = without_secrets(&endpoint.url()).into();
                all["method"] = endpoint.method.as_str().into();
                add_headers(&mut all, &endpoint.headers);
            }
            ToolSource::Mcp { server, name, pin } => {
                (all["server"], all["name"], all["sha256"]) =
                    (json!(server), json!(name), json!(pin));
            }
        }
        all
    }
}

impl Server {
    pub fn reviewed(&self) -> Value {
        match &self.place {
            Transport::Program(Program {
                command,
                args,
                env,
                pass_env,
                files,
                folder: _,
                stop_timeout: _,
            }) => json!({
                "command": command, "args": unless_empty(args), "pass_env": unless_empty(pass_env),
                "files": Value::from_iter(files.digests().map(|(name, digest)| {
                    (name, digest.map_or("unreadable".to_owned(), |it| it.to_string()))
                })),
                // Record only digests, since a value may be a secret.
                "env": Value::from_iter(env.iter().map(|(name, value)| {
                    (name, format!("sha256:{}", Sha::of(&[value.as_bytes()])))
                })),
            }),
            Transport::Remote { url, headers } => {
                let mut all = json!({"url": without_secrets(url.as_str())});
                add_headers(&mut all, headers);
                all
            }
        }
    }
}

fn quota(Quota { per, sum, maximum, every }: &Quota) -> Value {
    let [per, sum] = [per, sum].map(|it| it.as_ref().map(|it| readable(it.source())));
    match sum {
        Some(sum) => json!({"per": per, "sum": sum, "maximum": maximum, "every": every}),
        None => json!({"per": per, "calls": *maximum as u64, "every": every}),
    }
}

fn add_headers(all: &mut Value, Headers { key, fixed }: &Headers) {
    let key = key.as_ref();
    all["headers"] = fixed.reviewed();
    all["key_env"] = json!(key.map(|key| &key.variable));
    all["key_header"] = json!(key.and_then(|key| Some(key.header.as_ref()?.as_str())));
}
