//! The operator's folders, as three tools.

use lazaret_guest::files::{self, Folder};
use lazaret_guest::model::Request;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::{Kit, Pending, refusal, with_arguments};

const LIST: &str = "list_files";
const READ: &str = "read_file";
const WRITE: &str = "write_file";

/// The kit of the `files` import.
#[derive(Default)]
pub(crate) struct Files {
    names: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Place {
    folder: String,
    /// Relative to the folder. "." is its top.
    path: String,
}

#[derive(Deserialize, JsonSchema)]
struct Writing {
    folder: String,
    /// Relative to the folder.
    path: String,
    text: String,
}

impl Kit for Files {
    fn offer(&mut self, request: &Request) -> Vec<String> {
        let folders = files::folders();
        let those = |wanted: fn(&&Folder) -> bool| {
            let names: Vec<_> = folders.iter().filter(wanted).map(|it| it.name.as_str()).collect();
            (!names.is_empty()).then(|| format!("The folders are: {}.", names.join(", ")))
        };
        if let Some(readable) = those(|folder| folder.readable) {
            request.tool::<Place>(LIST, &format!("Lists the names under a path. {readable}"));
            request.tool::<Place>(READ, &format!("Reads a text file. {readable}"));
            self.names.extend([LIST, READ].map(str::to_owned));
        }
        if let Some(writable) = those(|folder| folder.writable) {
            request.tool::<Writing>(WRITE, &format!("Creates or replaces a text file. {writable}"));
            self.names.push(WRITE.to_owned());
        }
        self.names.clone()
    }

    fn finish(&mut self, turn: &mut [Pending]) {
        for Pending { call, result } in
            turn.iter_mut().filter(|it| self.names.contains(&it.call.name))
        {
            *result = Some(match call.name.as_str() {
                LIST => with_arguments(call, |Place { folder, path }| {
                    Ok(files::list(&folder, &path)?.into())
                }),
                READ => with_arguments(call, |Place { folder, path }| {
                    let text = String::from_utf8(files::read(&folder, &path)?);
                    Ok(text.map_or_else(
                        |_| refusal("tool_failed", "it is not UTF-8 text"),
                        Into::into,
                    ))
                }),
                _ => with_arguments(call, |Writing { folder, path, text }| {
                    files::write(&folder, &path, text).map(|()| json!({"written": true}))
                }),
            });
        }
    }
}
