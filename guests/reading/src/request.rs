use schemars::JsonSchema;
use serde::Deserialize;

/// What the host tells a reader, besides the file.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Request {
    /// What the sender called it. This only settles what the content leaves open.
    pub content_type: String,
    pub charset: Option<String>,
    pub max_expanded: u64,
    pub max_nesting: u64,
    pub max_pages: u64,
    pub max_cells: u64,
    /// Whether every page of a PDF counts as a scan, so that none of its own text is used.
    pub is_all_scans: bool,
}

impl Default for Request {
    fn default() -> Self {
        let none = u64::MAX;
        Self {
            content_type: String::new(),
            charset: None,
            max_expanded: none,
            max_nesting: none,
            max_pages: none,
            max_cells: none,
            is_all_scans: false,
        }
    }
}
